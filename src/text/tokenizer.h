#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/marked_text.h"

namespace tandem {

struct TokenizerParts;

struct EncodeOptions {
  bool add_special = true;    // Add what the model expects around a text, such as BOS.
  bool parse_special = true;  // Read "<|im_end|>" as that token, not as its characters.
};

// What a model expects around two texts that it reads together, such as [CLS] A [SEP] B [SEP].
struct PairFrame {
  std::vector<TokenId> before, between, after;
  // The token type of the second text and of `after`. Everything before them has type 0.
  int second_type = 0;
};

// A model's tokenizer. It is immutable, so threads may share one.
class Tokenizer {
 public:
  // Loads a folder that holds tokenizer.json, tekken.json or tiktoken.model, or a GGUF file.
  static std::shared_ptr<const Tokenizer> load(const std::filesystem::path& folder_or_gguf);

  explicit Tokenizer(TokenizerParts parts);
  ~Tokenizer();
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;

  // Takes O(n log n) time. Text that is not UTF-8 is a RequestError.
  [[nodiscard]] std::vector<TokenId> encode(std::string_view text,
                                            EncodeOptions options = {}) const;

  // Encodes a rendered prompt. A special token, or one of the sorted `markers`, is recognised only
  // where none of its bytes came from the request. The only token that this adds is a BOS that the
  // model needs and the template left out.
  [[nodiscard]] std::vector<TokenId> encode_prompt(const MarkedText& prompt,
                                                   std::span<const TokenId> markers) const;

  // Adds what the model expects around a text, such as BOS, where the ids do not have it already.
  void add_missing_special(std::vector<TokenId>& ids) const;

  // What encode() adds before and after a single text.
  [[nodiscard]] const std::vector<TokenId>& prefix() const;
  [[nodiscard]] const std::vector<TokenId>& suffix() const;

  // Every part is empty if the tokenizer defines no pair.
  [[nodiscard]] const PairFrame& pair_frame() const;

  // Returns the added tokens that structure a chat without being declared special, such as
  // <tool_call>, sorted. They are the tokens of the form <|...|>, and the bracketed ones that the
  // template spells out.
  [[nodiscard]] std::vector<TokenId> markers(std::string_view template_source) const;

  // One more than the highest id. A model's embedding may have more rows than this.
  [[nodiscard]] size_t size() const;
  [[nodiscard]] std::optional<TokenId> bos() const;
  [[nodiscard]] std::optional<TokenId> eos() const;

  // EOS and every end-of-turn token, sorted.
  [[nodiscard]] const std::vector<TokenId>& end_tokens() const;
  [[nodiscard]] bool is_special(TokenId id) const;

  // Returns the token's bytes, which may be part of a character. An id that has no token gives
  // none.
  [[nodiscard]] std::string token_bytes(TokenId id) const;

  // Whether encoding puts a space before a text, which decoding must take off again.
  [[nodiscard]] bool strips_leading_space() const;

  // The template variables that name tokens: "bos_token", "eos_token" and so on.
  [[nodiscard]] const std::map<std::string, std::string>& named_tokens() const;

  // The sources of the model's chat templates, by name: "default", and sometimes "tool_use".
  [[nodiscard]] const std::map<std::string, std::string>& chat_templates() const;

 private:
  std::unique_ptr<const TokenizerParts> parts_;
};

}  // namespace tandem
