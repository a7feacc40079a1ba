// The functions that every template can call.

#include <array>
#include <ctime>

#include "base/utf8.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"

namespace tandem::jinja {
namespace {

using Type = Value::Type;

constexpr int kMaxRange = 100'000;  // As in Jinja's own sandbox.

Value range(const Arguments& arguments) {
  const auto bound = arguments.bind({{"start"}, {"stop"}, {"step", 1}});
  const bool from_zero = arguments.positional.size() == 1;
  const Integer stop = bound[from_zero ? 0 : 1].integer();
  const Integer step = bound[2].integer();
  if (step == 0) fault("a range's step cannot be zero");
  std::vector<Value> items;
  for (Integer i = from_zero ? 0 : bound[0].integer(); step > 0 ? i < stop : i > stop; i += step) {
    if (items.size() == kMaxRange) fault("a range is longer than the limit of {}", kMaxRange);
    items.emplace_back(i);
  }
  return Value(std::move(items));
}

// Python's dict(mapping or pairs, **keywords).
Dict collect(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fault("expected at most one positional argument");
  Dict dict;
  for (const Value& source : arguments.positional) {
    const Value pairs =
        source.is(Type::dict) ? source.dict().pairs(Value::Sequence::list) : source.iterated();
    for (const Value& pair : pairs.items()) {
      if (pair.items().size() != 2) fault("a dict is made of pairs");
      dict.set(pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [key, value] : arguments.keywords.entries()) dict.set(key, value);
  return dict;
}

class Namespace : public Object {
 public:
  explicit Namespace(Dict attributes) : attributes_(std::move(attributes)) {}
  std::string_view type_name() const override { return "namespace"; }

  Value attribute(const Value& name) override {
    const Value* value = attributes_.find(name);
    return value != nullptr ? *value : Value::undefined(name);
  }
  void set_attribute(const Value& name, const Value& value) override {
    attributes_.set(name, value);
  }

 private:
  Dict attributes_;
};

class Cycler : public Object {
 public:
  explicit Cycler(Value items) : items_(std::move(items)) {
    if (!items_.truthy()) fault("a cycler needs at least one item");
  }
  std::string_view type_name() const override { return "cycler"; }

  Value attribute(const Value& name) override {
    if (name.view() == "current") return at(turn_);
    if (name.view() == "next") return make_function([this](auto&) { return at(turn_++); });
    if (name.view() != "reset") return Value::undefined(name);
    return make_function([this](auto&) {
      turn_ = 0;
      return Value::none();
    });
  }

 private:
  Value at(size_t turn) const { return items_.items()[turn % items_.length()]; }

  Value items_;
  size_t turn_ = 0;
};

Value joiner(const Arguments& arguments) {
  return make_function(
      [separator = arguments.bind({{"sep", Value::text(", ")}})[0], used = false](auto&) mutable {
        return std::exchange(used, true) ? separator : Value::text("");
      });
}

Value raise_exception(const Arguments& arguments) {
  const Value message = to_string(arguments.bind({{"message"}})[0]);
  fail<RequestError>("The chat template rejects this conversation: {}",
                     printable(message.view(), 1000));
}

Value strftime_now(const Arguments& arguments) {
  const Value format = arguments.bind({{"format"}})[0];
  Sandbox::spend(100 + format.view().size());
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  // The extra character tells an empty result from one that does not fit.
  const std::string pattern = " " + std::string(format.view());
  std::array<char, 1024> buffer{};
  const size_t size = std::strftime(buffer.data(), buffer.size(), pattern.c_str(), &local);
  const std::string_view text(buffer.data(), size);
  if (size == 0 || utf8::find_invalid(text) != std::string::npos) {
    fault("strftime_now's result is not text of under {} bytes", buffer.size());
  }
  return Value::text(text.substr(1), format.string().origin());
}

}  // namespace

Dict make_globals() {
  Dict globals;
  const auto define = [&](std::string_view name, Value (*function)(const Arguments&)) {
    globals.set(Value::text(name), make_function(function));
  };
  define("range", range);
  define("joiner", joiner);
  define("raise_exception", raise_exception);
  define("strftime_now", strftime_now);
  define("dict", [](const Arguments& arguments) { return Value(collect(arguments)); });
  define("namespace", [](const Arguments& arguments) {
    return Value(make_object<Namespace>(collect(arguments)));
  });
  define("cycler", [](const Arguments& arguments) {
    return Value(make_object<Cycler>(Value(arguments.positional)));
  });
  return globals;
}

}  // namespace tandem::jinja
