#pragma once

#include <string>

#include "text/jinja/value.h"

namespace tandem::grammar {

// JSON's types, as bits.
using Types = unsigned;
namespace types {
inline constexpr Types kNull = 1;
inline constexpr Types kBoolean = 2;
inline constexpr Types kInteger = 4;
inline constexpr Types kFraction = 8;
inline constexpr Types kNumber = kInteger | kFraction;
inline constexpr Types kString = 16;
inline constexpr Types kArray = 32;
inline constexpr Types kObject = 64;
inline constexpr Types kAny = 127;

Types of(const jinja::Value& value);
}  // namespace types

// Two values get the same text if and only if JSON Schema calls them equal.
std::string canonical_json(const jinja::Value& value);

}  // namespace tandem::grammar
