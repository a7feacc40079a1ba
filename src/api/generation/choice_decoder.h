#pragma once

#include <cstdint>
#include <vector>

#include "api/generation/choice_delta.h"
#include "api/generation/stop_strings.h"
#include "text/detokenizer.h"
#include "text/output_parser.h"

namespace tandem::api {

// The rules say how a request's tokens become text, and where the text ends.
struct TextRules {
  DecodeOptions decode;
  std::vector<TokenId> end_tokens;
  std::vector<StopString> stop_strings;
  bool keep_stop = false;  // The stop string or end token is part of the text.
  int64_t min_tokens = 0;  // A stop string does not count until a later token completes it.
  std::optional<ParseRules> parse;
};

// Assembles the text of one answer. It keeps its own token count, because the generator may run any
// number of tokens past a stop string.
class ChoiceDecoder {
 public:
  // Both must outlive this.
  ChoiceDecoder(const Tokenizer& tokenizer, const TextRules& rules);

  // Accounts for text that comes before the first token.
  void skip_characters(size_t count) { characters_ += count; }

  // Neither may be called once the answer is finished.
  [[nodiscard]] ChoiceDelta push(GeneratedToken token);
  [[nodiscard]] ChoiceDelta finish(FinishReason reason);

  [[nodiscard]] bool finished() const { return finished_; }
  [[nodiscard]] bool met_stop_string() const { return stop_filter_.stopped(); }
  [[nodiscard]] int64_t tokens() const { return tokens_; }
  [[nodiscard]] bool reasons() const { return parser_ && parser_->reasons(); }

 private:
  void append(const std::string& decoded, bool hidden, ChoiceDelta& delta);
  void sort(std::string_view text, ChoiceDelta& delta);
  void close(FinishReason reason, ChoiceDelta& delta);

  const TextRules* rules_;
  const Tokenizer* tokenizer_;
  Detokenizer detokenizer_;
  StopFilter stop_filter_;
  std::optional<OutputParser> parser_;
  int64_t tokens_ = 0;
  size_t characters_ = 0;
  bool finished_ = false;
};

}  // namespace tandem::api
