#pragma once

#include <optional>
#include <vector>

#include "base/token.h"

namespace tandem {

class GgufMetadata;
class JsonValue;
class Tokenizer;

// What the model's publisher recommends, from generation_config.json or GGUF metadata.
struct GenerationDefaults {
  std::optional<float> temperature;  // 0 when the file says `do_sample: false`.
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::vector<TokenId> end_tokens;
  std::vector<TokenId> suppressed_tokens;

  // The tokens that end an answer are the tokenizer's, and then any others of `end_tokens`.
  [[nodiscard]] std::vector<TokenId> all_end_tokens(const Tokenizer& tokenizer) const;
};

// `text` holds the text model's settings, within `whole` or as all of it. `default_end` is the end
// token of a model whose files name none. Tokens outside the vocabulary are left out.
GenerationDefaults read_generation_defaults(const JsonValue& whole, const JsonValue& text,
                                            const std::optional<JsonValue>& generation_config,
                                            std::optional<TokenId> default_end, int vocab_size);
GenerationDefaults read_generation_defaults(const GgufMetadata& metadata, int vocab_size);

}  // namespace tandem
