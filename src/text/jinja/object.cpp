#include "text/jinja/object.h"

#include <algorithm>

namespace tandem::jinja {
namespace {

class Function : public Object {
 public:
  explicit Function(std::function<Value(const Arguments&)> body) : body_(std::move(body)) {}
  std::string_view type_name() const override { return "function"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  std::function<Value(const Arguments&)> body_;
};

}  // namespace

std::vector<Value> Arguments::bind(std::initializer_list<Parameter> parameters) const {
  if (positional.size() > parameters.size()) {
    fault("expected at most {} arguments, but got {}", parameters.size(), positional.size());
  }
  std::vector<Value> values = positional;
  for (size_t i = values.size(); i < parameters.size(); ++i) {
    values.push_back(parameters.begin()[i].fallback);
  }
  for (const auto& entry : keywords.entries()) {
    const auto* match =
        std::find_if(parameters.begin() + positional.size(), parameters.end(),
                     [&](const Parameter& each) { return each.name == entry.first.view(); });
    if (match == parameters.end()) {
      fault("the argument '{}' is unknown or given twice", printable(entry.first.view()));
    }
    values[match - parameters.begin()] = entry.second;
  }
  return values;
}

void Object::set_attribute(const Value& /*name*/, const Value& /*value*/) {
  fault("only a namespace has attributes that can be set, not a {}", type_name());
}

Value Object::call(const Arguments& /*arguments*/) { fault("cannot call a {}", type_name()); }

Value make_function(std::function<Value(const Arguments&)> body) {
  return Value(make_object<Function>(std::move(body)));
}

}  // namespace tandem::jinja
