#include "text/tokenizer/character_edits.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/utf8.h"
#include "text/tokenizer/bert_categories.h"

namespace tandem {
namespace {

using Edit = std::optional<std::string>;  // A character's replacement, or nothing if it stays.

// Bytes for which `stays` holds are copied in bulk, without being decoded.
template <class Stays, class EditOf>
MarkedText edit_characters(const MarkedText& text, const Stays& stays, const EditOf& edit_of) {
  const std::string_view bytes = text.view();
  MarkedText result;
  size_t done = 0;
  for (size_t at = 0; at < bytes.size();) {
    if (stays(bytes[at])) {
      ++at;
      continue;
    }
    const size_t end = utf8::next(bytes, at);
    if (const Edit edit = edit_of(utf8::decode(bytes, at))) {
      result.append(text, done, at);
      result.append(*edit, text.origin(at, end));
      done = end;
    }
    at = end;
  }
  result.append(text, done, bytes.size());
  return result;
}

template <class EditOf>
MarkedText edit_beyond_ascii(const MarkedText& text, const EditOf& edit_of) {
  return edit_characters(text, [](char byte) { return utf8::is_ascii(byte); }, edit_of);
}

// These are the blocks that `tokenizers` lists, which leave out U+2B820 to U+2B91F.
bool is_ideograph(char32_t character) {
  static constexpr auto kBlocks =
      std::to_array<std::pair<char32_t, char32_t>>({{0x4E00, 0x9FFF},
                                                    {0x3400, 0x4DBF},
                                                    {0xF900, 0xFAFF},
                                                    {0x20000, 0x2A6DF},
                                                    {0x2A700, 0x2B81F},
                                                    {0x2B920, 0x2CEAF},
                                                    {0x2F800, 0x2FA1F}});
  return std::ranges::any_of(kBlocks, [&](const auto& block) {
    return character >= block.first && character <= block.second;
  });
}

bool is_any_mark(char32_t character) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
}

}  // namespace

MarkedText clean_controls(const MarkedText& text) {
  const auto is_printable_ascii = [](char byte) { return byte >= ' ' && byte <= '~'; };
  return edit_characters(text, is_printable_ascii, [](char32_t character) -> Edit {
    if (character == '\t' || character == '\n' || character == '\r') return " ";
    if (character == 0xFFFD || bert::is_control(character)) return "";
    return utf8::is_space(character) ? Edit(" ") : std::nullopt;
  });
}

MarkedText space_ideographs(const MarkedText& text) {
  return edit_beyond_ascii(text, [](char32_t character) {
    return is_ideograph(character) ? Edit(' ' + utf8::encode(character) + ' ') : std::nullopt;
  });
}

MarkedText strip_marks(const MarkedText& text, bool nonspacing_only) {
  return edit_beyond_ascii(text, [&](char32_t character) {
    const bool goes =
        nonspacing_only ? bert::is_nonspacing_mark(character) : is_any_mark(character);
    return goes ? Edit("") : std::nullopt;
  });
}

MarkedText lower_characters(MarkedText text) {
  text.change_bytes([](char byte) {
    return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte;
  });
  return edit_beyond_ascii(text, [](char32_t character) -> Edit {
    if (character == 0x130) return "i\u0307";  // No other letter's lower case is two characters.
    const auto lower =
        static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(character)));
    return lower != character ? Edit(utf8::encode(lower)) : std::nullopt;
  });
}

MarkedText strip_spaces(const MarkedText& text, bool left, bool right) {
  const std::string_view bytes = text.view();
  const auto is_space = [&](size_t at) { return utf8::is_space(utf8::decode(bytes, at)); };
  size_t begin = 0;
  size_t end = bytes.size();
  while (left && begin < end && is_space(begin)) begin = utf8::next(bytes, begin);
  while (right && end > begin && is_space(utf8::previous(bytes, end))) {
    end = utf8::previous(bytes, end);
  }
  return text.slice(begin, end);
}

}  // namespace tandem
