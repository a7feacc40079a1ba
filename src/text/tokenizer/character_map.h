#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"

namespace tandem {

// SentencePiece's precompiled normalisation rules, applied as `tokenizers` applies them.
class CharacterMap {
 public:
  // The size of a double-array trie, the trie, and the replacements, each ended by a zero byte.
  // Damaged bytes are an Error.
  explicit CharacterMap(std::string_view bytes);
  static CharacterMap from_base64(std::string_view text);

  [[nodiscard]] MarkedText apply(const MarkedText& text) const;

 private:
  // The replacement for the shortest beginning of `key` that has one.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const;
  [[nodiscard]] bool stays(std::string_view text, size_t at) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
  std::bitset<256> plain_;  // ASCII that is its own grapheme before more ASCII, and has no rule.
};

}  // namespace tandem
