#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "text/jinja/object.h"

namespace tandem::jinja {

// The `loop` variable. As in Jinja, items are tested only as far ahead as the body looks, because a
// loop's condition may read a namespace that its body changes.
class Loop : public Object {
 public:
  struct Source {
    Value items;
    std::function<bool(const Value& item)> accepts;    // Empty if there is no condition.
    std::function<Value(const Value& items)> recurse;  // Empty unless the loop is recursive.
  };

  Loop(Source source, size_t depth) : source_(std::move(source)), depth_(depth) {}

  // Returns the next iteration's item, or nothing at the end.
  std::optional<Value> advance();

  // Releases the source, whose functions refer to the running statement.
  void close();

  [[nodiscard]] std::string_view type_name() const override { return "loop"; }
  [[nodiscard]] bool is_callable() const override { return true; }
  Value attribute(const Value& name) override;
  Value call(const Arguments& arguments) override;

 private:
  std::optional<Value> item(size_t index);
  size_t length();

  std::optional<Source> source_;
  size_t depth_;
  size_t turns_ = 0;
  size_t tested_ = 0;
  std::vector<size_t> accepted_;  // Indices into the source's items.
  Value last_changed_;
};

}  // namespace tandem::jinja
