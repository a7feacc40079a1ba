#include "api/generation/generation_spec.h"

#include <algorithm>
#include <random>

#include "api/limits.h"
#include "base/mix.h"
#include "engine/sampling/settings.h"

namespace tandem::api {

Sampling resolve_sampling(SamplingRequest request, uint64_t drawn_seed, const ServedModel& model) {
  for_each_sampling_setting([&](const auto& setting) {
    if (!(request.*setting.requested))
      request.*setting.requested = model.sampling_defaults.*setting.requested;
  });
  if (!request.seed) request.seed = model.sampling_defaults.seed;
  if (!request.seed) request.seed = static_cast<int64_t>(drawn_seed);
  // The temperature would otherwise default to 0, and clients of an API expect sampling.
  if (!request.temperature && !model.model_defaults.temperature) request.temperature = 1;
  return request.resolve(model.model_defaults);
}

uint32_t draw_seed() { return std::random_device()(); }

void GenerationSpec::constrain(const grammar::OutputSpec& output, const ServedModel& model) {
  constraint = model.constraints->compile(output, *model.tokenizer, tenant + cache_salt);
}

void GenerationSpec::add_prompt(Prompt prompt) {
  prompts.push_back(std::move(prompt));
  size_t tokens = 0;
  for (const Prompt& each : prompts) tokens += each.tokens.size() * choices;
  if (tokens > limits::kPromptTokens) {
    fail<RequestError>(
        "The prompts have more than {} tokens, counted once for each answer. Split the request.",
        limits::kPromptTokens);
  }
  if (echo && tokens * (1 + logprobs.value_or(0)) > limits::kEchoedEntries) {
    fail<RequestError>(
        "The echo would have more than {} tokens and alternatives. Split the request, or ask for "
        "fewer logprobs.",
        limits::kEchoedEntries);
  }
}

std::vector<GenerationRequest> GenerationSpec::requests(const ServedModel& model) const {
  GenerationRequest request;
  if (max_tokens) request.max_tokens = std::min<int64_t>(*max_tokens, model.context_length);
  request.min_tokens = std::min<int64_t>(text.min_tokens, model.context_length);
  request.end_tokens = text.end_tokens;
  request.logprobs = logprobs;
  request.score_prompt = echo && logprobs;
  request.cache_salt = cache_salt;
  request.constraint = constraint;
  request.reports_progress = reports_progress;

  std::vector<GenerationRequest> result;
  for (const Prompt& prompt : prompts) {
    request.prompt = prompt.tokens;
    request.images = prompt.images;
    // Each request gets its own random seed, or equal prompts without a seed would get equal
    // answers.
    request.sampling = resolve_sampling(sampling, mix(drawn_seed) + result.size(), model);
    request.sampling.logit_bias = logit_bias;
    for (int choice = 0; choice < choices; ++choice) {
      request.sampling.choice = choice;
      result.push_back(request);
    }
  }
  return result;
}

std::vector<TokenId> end_tokens(const ServedModel& model) {
  return model.model_defaults.all_end_tokens(*model.tokenizer);
}

}  // namespace tandem::api
