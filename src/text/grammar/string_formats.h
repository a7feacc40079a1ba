#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tandem::grammar {

// A pattern for the whole text of a string with this JSON Schema `format`. It may leave out rare
// valid forms. It is empty for a format that says nothing of a string, and absent for an unknown
// one.
std::optional<std::string> format_pattern(std::string_view name);

}  // namespace tandem::grammar
