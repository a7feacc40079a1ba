#include "text/jinja/loop.h"

namespace tandem::jinja {

std::optional<Value> Loop::item(size_t index) {
  if (!source_) fault("a loop variable is used after its loop");
  const std::vector<Value>& items = source_->items.items();
  if (!source_->accepts) return index < items.size() ? std::optional(items[index]) : std::nullopt;
  while (accepted_.size() <= index && tested_ < items.size()) {
    const size_t candidate = tested_++;
    if (source_->accepts(items[candidate])) accepted_.push_back(candidate);
  }
  return index < accepted_.size() ? std::optional(items[accepted_[index]]) : std::nullopt;
}

size_t Loop::length() {
  item(SIZE_MAX);
  return source_->accepts ? accepted_.size() : source_->items.items().size();
}

std::optional<Value> Loop::advance() {
  std::optional<Value> next = item(turns_);
  if (next) ++turns_;
  return next;
}

void Loop::close() {
  source_.reset();
  accepted_ = std::vector<size_t>();
}

Value Loop::attribute(const Value& name) {
  const std::string_view key = name.view();
  if (key == "index0") return turns_ - 1;
  if (key == "index") return turns_;
  if (key == "first") return turns_ == 1;
  if (key == "last") return !item(turns_);
  if (key == "length") return length();
  if (key == "revindex0") return length() - turns_;
  if (key == "revindex") return length() - turns_ + 1;
  if (key == "depth0") return depth_;
  if (key == "depth") return depth_ + 1;
  if (key == "previtem" && turns_ > 1) return *item(turns_ - 2);
  if (key == "nextitem") return item(turns_).value_or(Value::undefined(name));
  if (key == "cycle") {
    return make_function([this](const Arguments& arguments) {
      if (arguments.positional.empty()) fault("loop.cycle needs at least one item");
      return arguments.positional[(turns_ - 1) % arguments.positional.size()];
    });
  }
  if (key == "changed") {
    return make_function([this](const Arguments& arguments) {
      const Value current(arguments.positional);
      return Value(!equal(current, std::exchange(last_changed_, current)));
    });
  }
  return Value::undefined(name);
}

Value Loop::call(const Arguments& arguments) {
  if (!source_ || !source_->recurse) fault("only a running, recursive loop can be called");
  return source_->recurse(arguments.bind({{"iterable"}})[0]);
}

}  // namespace tandem::jinja
