#pragma once

#include <optional>
#include <string_view>

namespace tandem::grammar {

// A pattern for the whole text of a string with this JSON Schema `format`. It may leave out rare
// valid forms. It is empty for a format that says nothing of a string, and absent for an unknown
// one.
std::optional<std::string_view> format_pattern(std::string_view name);

// A pattern for a whole text that any string of the format matches, as do some others. It is absent
// where nothing is known.
std::optional<std::string_view> loose_format_pattern(std::string_view name);

}  // namespace tandem::grammar
