#pragma once

#include "api/embeddings/requests.h"
#include "api/field.h"

namespace tandem::api::embeddings {

// Turns a request's texts into passages, within the model's limits and the request's own.
class PassageReader {
 public:
  // Reads the fields that ask for truncation and for a prompt.
  PassageReader(Fields& body, const ServedModel& model, bool usually_truncates = false);

  // Tokenizes a text without special tokens. The prompt goes before a passage's first text.
  [[nodiscard]] std::vector<TokenId> tokens_of(const Field& text, bool is_first) const;

  // An error names `source` if the passage is too long.
  void add(retrieval::Passage passage, const Field& source);
  [[nodiscard]] const std::optional<retrieval::Truncation>& truncation() const {
    return truncation_;
  }

  [[nodiscard]] const std::string& prompt() const { return prompt_; }

  EncodingCall finish() && { return std::move(call_); }

 private:
  const ServedModel& model_;
  std::string prompt_;
  std::optional<retrieval::Truncation> truncation_;
  EncodingCall call_;
};

// Throws for a value that JSON cannot hold.
void check_finite(std::span<const float> values);

}  // namespace tandem::api::embeddings
