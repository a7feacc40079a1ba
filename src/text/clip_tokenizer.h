#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "text/tokenizer/bpe.h"
#include "text/tokenizer/regex.h"

namespace tandem {

// The tokenizer of an image model's prompts. Immutable, so threads may share one.
class ClipTokenizer {
 public:
  // Reads vocab.json and merges.txt, or else tokenizer.json.
  explicit ClipTokenizer(const std::filesystem::path& folder);

  // Returns the text's own tokens. They never include the start or end token, whatever the text
  // spells. Text that is not UTF-8 is a RequestError.
  [[nodiscard]] std::vector<TokenId> encode(std::string_view text) const;

  // Returns the start token, as many of `ids` as fit, the end token, and padding up to `length`.
  [[nodiscard]] std::vector<TokenId> frame(std::vector<TokenId> ids, int length) const;

  [[nodiscard]] size_t size() const { return vocabulary_.size(); }

 private:
  void read(const std::filesystem::path& folder);
  void encode_words(std::string_view text, std::vector<TokenId>& ids) const;

  Regex words_;
  Vocabulary vocabulary_;
  std::optional<RankedBpe> merges_;
  TokenId start_ = 0;
  TokenId end_ = 0;
  TokenId padding_ = 0;
};

}  // namespace tandem
