#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/generation/generation_spec.h"

namespace tandem::api {

// The options say how a request wants its answers sampled and ended, before any model's defaults
// apply.
struct GenerationOptions {
  int choices = 1;
  SamplingRequest sampling;
  std::map<TokenId, float> logit_bias;
  std::optional<int64_t> max_tokens;            // A limit of 0 only computes the prompt.
  std::string max_tokens_field = "max_tokens";  // The client calls that limit this.
  int64_t min_tokens = 0;
  std::vector<std::string> stop_strings;
  std::string stop_field = "stop";  // The client calls those strings this.
  std::vector<TokenId> stop_tokens;
  bool ignore_eos = false;
  bool keep_stop = false;     // The stop string or end token is part of the text.
  bool keep_special = false;  // Special tokens are part of the text.
  std::string cache_salt;

  // Throws a FieldError if `min_tokens` is beyond this limit on tokens.
  void check_min_tokens(std::optional<int64_t> limit) const;
  // Returns a spec that still lacks its prompts. `usual_max_tokens` applies if neither the request
  // nor the operator gives a limit.
  [[nodiscard]] GenerationSpec spec(const ServedModel& model,
                                    std::optional<int64_t> usual_max_tokens = std::nullopt) const;
};

}  // namespace tandem::api
