#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/generation/choice_decoder.h"
#include "api/generation/prompt.h"
#include "api/served_model.h"

namespace tandem::api {

uint32_t draw_seed();

// A spec says what a request wants generated, independent of any protocol.
struct GenerationSpec {
  std::vector<Prompt> prompts;
  int choices = 1;  // Each prompt gets this many answers, which are adjacent.
  SamplingRequest sampling;
  uint32_t drawn_seed = draw_seed();  // This applies if nobody gives a seed.
  std::map<TokenId, float> logit_bias;
  std::optional<int64_t> max_tokens;
  // If this is set, each token has its log-probability and this many alternatives.
  std::optional<int> logprobs;
  bool echo = false;
  bool reports_progress = false;
  std::string cache_salt;
  std::string tenant;  // Requests with the same tenant and salt share a compiled grammar.
  TextRules text;
  std::shared_ptr<const grammar::Constraint> constraint;

  // A fault in the spec is a RequestError.
  void constrain(const grammar::OutputSpec& output, const ServedModel& model);

  // Throws a RequestError if the prompts so far, copied for each choice, would exceed the limits.
  void add_prompt(Prompt prompt);

  // Returns a request for each choice of each prompt.
  [[nodiscard]] std::vector<GenerationRequest> requests(const ServedModel& model) const;
};

// Takes each setting from the request, else from the operator, else from the model, else from
// Sampling's own default.
Sampling resolve_sampling(SamplingRequest request, uint64_t drawn_seed, const ServedModel& model);

// Returns every token that the model ends its answers with.
std::vector<TokenId> end_tokens(const ServedModel& model);

}  // namespace tandem::api
