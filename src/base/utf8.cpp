#include "base/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace tandem::utf8 {

char32_t decode(std::string_view text, size_t at) {
  const auto lead = static_cast<unsigned char>(text[at]);
  if (lead < 0x80) return lead;
  const size_t size = std::min<size_t>(next(text, at) - at, 4);
  char32_t code_point = lead & (0x7FU >> size);
  for (size_t i = 1; i < size; ++i) code_point = code_point << 6 | (text[at + i] & 0x3F);
  return code_point;
}

std::string encode(char32_t code_point) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code_point), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

size_t count(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

bool is_space(char32_t code_point) {
  if (code_point < 0x80) return code_point == ' ' || (code_point >= '\t' && code_point <= '\r');
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code_point));
  return code_point == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

Prefix classify(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {Prefix::Kind::character, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Prefix::Kind::invalid, 1};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range excludes overlong forms, surrogates and values past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Prefix::Kind::unfinished, i};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < low || byte > high) return {Prefix::Kind::invalid, i};
    low = 0x80;
    high = 0xBF;
  }
  return {Prefix::Kind::character, size};
}

size_t find_invalid(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size();) {
    const Prefix prefix = classify(bytes.substr(at));
    if (prefix.kind != Prefix::Kind::character) return at;
    at += prefix.size;
  }
  return std::string_view::npos;
}

std::string repaired(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto [kind, size] = classify(bytes);
    text += kind == Prefix::Kind::character ? bytes.substr(0, size) : kReplacement;
    bytes.remove_prefix(size);
  }
  return text;
}

void require_valid(std::string_view bytes, std::string_view what) {
  const size_t at = find_invalid(bytes);
  if (at == std::string_view::npos) return;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    fail<RequestError>("{} is UTF-16. Convert it to UTF-8.", what);
  }
  fail<RequestError>("{} is not valid UTF-8 (byte 0x{:02x} at offset {}). Convert it to UTF-8.",
                     what, static_cast<unsigned char>(bytes[at]), at);
}

}  // namespace tandem::utf8
