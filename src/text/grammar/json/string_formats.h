#pragma once

#include <optional>
#include <string_view>

namespace tandem::grammar {

// Returns a pattern that only strings of this JSON Schema `format` match. It may leave out rare
// valid forms. It is empty for a format that does not constrain strings, and absent for an unknown
// format.
std::optional<std::string_view> format_pattern(std::string_view name);

// Returns a pattern that every string of the format matches, and some other strings too. It is
// absent if nothing is known about the format.
std::optional<std::string_view> loose_format_pattern(std::string_view name);

}  // namespace tandem::grammar
