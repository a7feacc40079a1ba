#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

// Python's string operations, in linear time. Every byte of a result keeps its origin.
namespace tandem::jinja {

inline constexpr size_t kNowhere = std::string_view::npos;

enum class Side : uint8_t { left, right, both };
enum class Case : uint8_t { lower, upper, capitalized, title_method, title_filter };

// Python's str.isspace.
bool is_python_space(char32_t character);

// Returns the text without its whitespace on that side.
std::string_view trimmed(std::string_view text, Side side);

// Returns a byte offset, or npos.
size_t find_first(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(std::string_view text, std::string_view part);

// The byte offset of a character, which may be one past the last.
size_t byte_offset(const Value& text, size_t character);
Value substring(const Value& text, size_t begin_byte, size_t end_byte);

// For `characters` and `separator`, none means whitespace. A negative count means no limit.
Value strip(const Value& text, const Value& characters, Side side);
Value split(const Value& text, const Value& separator, Integer count, Side from);
Value replace(const Value& text, const Value& old, const Value& replacement, Integer count);
std::vector<Value> split_lines(const Value& text, bool keep_ends);
Value join(const std::vector<Value>& texts, const Value& separator);
Value change_case(const Value& text, Case style);

// Whether the text has cased letters, and all of them are in this case.
bool has_only_case(const Value& text, Case style);

// Pads to `width` characters. `side` is where the padding goes.
Value pad(const Value& text, Integer width, const Value& fill, Side side);

// Returns the text as markup, with HTML's special characters escaped unless it was markup already.
Value escape_html(const Value& text);

}  // namespace tandem::jinja
