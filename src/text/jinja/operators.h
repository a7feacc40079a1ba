#pragma once

#include <cstdint>

#include "text/jinja/value.h"

namespace tandem::jinja {

enum class Operator : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

Value apply(Operator op, const Value& a, const Value& b);
Value negate(const Value& value);

// `target.name` prefers a method to an item, and `target[key]` an item to a method.
Value get_attribute(const Value& target, const Value& name);
Value get_item(const Value& target, const Value& key);

// Each bound is an integer or none.
Value get_slice(const Value& target, const Value& start, const Value& stop, const Value& step);

}  // namespace tandem::jinja
