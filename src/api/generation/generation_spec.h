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

// What a request asks to have generated, in no dialect's terms.
struct GenerationSpec {
  std::vector<Prompt> prompts;
  int choices = 1;  // For each prompt. The answers to one prompt are adjacent.
  SamplingRequest sampling;
  uint32_t drawn_seed = draw_seed();  // For when nobody gives one.
  std::map<TokenId, float> logit_bias;
  std::optional<int64_t> max_tokens;
  std::optional<int> logprobs;  // Asks for them, with this many alternatives each.
  bool echo = false;
  std::string cache_salt;
  std::string tenant;  // With the salt, it says who shares the compiled grammar.
  TextRules text;
  std::shared_ptr<const grammar::Constraint> constraint;

  // A fault in the spec is a RequestError.
  void constrain(const grammar::OutputSpec& output, const ServedModel& model);

  // Throws a RequestError, before the prompts so far would be copied beyond the limits.
  void add_prompt(Prompt prompt);

  // Returns a request for each choice of each prompt.
  [[nodiscard]] std::vector<GenerationRequest> requests(const ServedModel& model) const;
};

// Takes each setting from the request, else from the operator, else from the model, else from
// Sampling's own default.
Sampling resolve_sampling(SamplingRequest request, uint64_t drawn_seed, const ServedModel& model);

// Every token that the model ends its answers with.
std::vector<TokenId> end_tokens(const ServedModel& model);

}  // namespace tandem::api
