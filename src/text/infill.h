#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace tandem {

// How a model was trained to write the text between two others, known as fill-in-the-middle.
class Infill {
 public:
  // Returns nothing if the tokenizer has no such tokens. The tokenizer must outlive the result.
  static std::optional<Infill> of(const Tokenizer& tokenizer);

  // Some other file of the same project, or a part of one.
  struct Excerpt {
    std::string_view file_name;
    std::string_view text;
  };

  // No text can spell a control token.
  [[nodiscard]] std::vector<TokenId> encode(std::string_view prefix, std::string_view suffix,
                                            std::span<const Excerpt> excerpts = {}) const;
  // Returns the tokens that end the middle, besides those that end any answer.
  [[nodiscard]] std::vector<TokenId> end_tokens() const;

  struct Format;

 private:
  Infill(const Tokenizer& tokenizer, const Format& format)
      : tokenizer_(&tokenizer), format_(&format) {}

  const Tokenizer* tokenizer_;
  const Format* format_;
};

}  // namespace tandem
