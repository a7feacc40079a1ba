#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Unless it says otherwise, a function here expects valid UTF-8 and an offset at a character
// boundary.
namespace tandem::utf8 {

inline constexpr std::string_view kReplacement = "\uFFFD";

constexpr bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

constexpr bool is_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) == 0x80;
}

// The offset of the character after, or before, the one at `at`.
constexpr size_t next(std::string_view text, size_t at) {
  ++at;
  while (at < text.size() && is_continuation(text[at])) ++at;
  return at;
}
constexpr size_t previous(std::string_view text, size_t at) {
  --at;
  while (at > 0 && is_continuation(text[at])) --at;
  return at;
}

char32_t decode(std::string_view text, size_t at);
std::string encode(char32_t code_point);
size_t count(std::string_view text);

// Unicode's White_Space property.
bool is_space(char32_t code_point);

// Describes how arbitrary bytes begin: with a character, with a truncated character, or with the
// longest invalid run that one U+FFFD should replace.
struct Prefix {
  enum class Kind : char { character, unfinished, invalid } kind;
  size_t size;
};
Prefix classify(std::string_view bytes);

// The offset of the first byte that is not valid UTF-8, or npos.
size_t find_invalid(std::string_view bytes);

// Replaces whatever is not valid UTF-8 with U+FFFD.
std::string repaired(std::string_view bytes);

// Throws a RequestError that names `what` and the offset, unless the bytes are valid UTF-8.
void require_valid(std::string_view bytes, std::string_view what);

}  // namespace tandem::utf8
