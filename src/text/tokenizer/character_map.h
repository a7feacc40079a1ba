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
  // `bytes` holds the size of a double-array trie, the trie, and the replacements, each ended by a
  // zero byte. Damaged bytes are an Error.
  explicit CharacterMap(std::string_view bytes);
  static CharacterMap from_base64(std::string_view text);

  [[nodiscard]] MarkedText apply(const MarkedText& text) const;

 private:
  // Returns the replacement for the shortest prefix of `key` that has one.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const;
  [[nodiscard]] bool stays(std::string_view text, size_t at) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
  // The ASCII bytes that have no rule, and are a whole grapheme when ASCII follows.
  std::bitset<256> plain_;
};

}  // namespace tandem
