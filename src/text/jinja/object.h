#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace tandem::jinja {

struct Parameter {
  Parameter(std::string_view name, Value fallback = {})
      : name(name), fallback(std::move(fallback)) {}

  std::string_view name;
  Value fallback;  // It is undefined for a required parameter, so that using it is a Fault.
};

struct Arguments {
  std::vector<Value> positional;
  Dict keywords;
  Sandbox::Allocation memory;  // This accounts for a list that was spread into `positional`.

  // Returns a value for each parameter, in order. An argument that fits no parameter is a Fault.
  [[nodiscard]] std::vector<Value> bind(std::initializer_list<Parameter> parameters) const;
};

// A value with identity or state: a function, a namespace or a loop.
class Object {
 public:
  virtual ~Object() = default;
  [[nodiscard]] virtual std::string_view type_name() const = 0;
  [[nodiscard]] virtual bool is_callable() const { return false; }
  virtual Value attribute(const Value& name) { return Value::undefined(name); }
  virtual void set_attribute(const Value& name, const Value& value);
  virtual Value call(const Arguments& arguments);
};

// The object lives until the rendering ends.
template <class Kind, class... Args>
Kind& make_object(Args&&... args) {
  auto object = std::make_shared<Kind>(std::forward<Args>(args)...);
  Sandbox::keep(object);
  return *object;
}

Value make_function(std::function<Value(const Arguments&)> body);

}  // namespace tandem::jinja
