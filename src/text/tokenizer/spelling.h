#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tandem {

inline constexpr std::string_view kSentencePieceSpace = "\u2581";

// Writes each byte as the visible character that stands for it in a byte-level vocabulary.
std::string to_byte_level(std::string_view bytes);

// The name of a byte-fallback token: "<0x0A>".
std::string byte_token(char byte);

// `from` must not be empty.
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// How a vocabulary writes text, and so how its tokens are read back.
struct Spelling {
  bool byte_level = false;
  bool byte_tokens = false;
  std::string space;  // What stands for a space, if anything does.
  bool strips_leading_space = false;
  // In WordPiece, a space precedes each token that does not begin with `continuation`.
  struct WordPieces {
    std::string continuation;
    bool clean_up;  // True omits that space before punctuation and contractions.
  };
  std::optional<WordPieces> word_pieces{};

  [[nodiscard]] std::string bytes(std::string_view token) const;
  [[nodiscard]] std::string with_spaces(std::string_view token) const;
};

}  // namespace tandem
