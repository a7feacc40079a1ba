#include "engine/sampling/sampling.h"

#include <random>

#include "base/error.h"

namespace tandem {
namespace {

void check_range(const char* name, double value, double lowest, double highest) {
  if (value >= lowest && value <= highest) return;
  fail<RequestError>("{} is {}; it must be from {} to {}.", name, value, lowest, highest);
}

template <class Setting, class Default>
void choose(Setting& setting, std::optional<Setting> requested, std::optional<Default> model) {
  if (requested) {
    setting = *requested;
  } else if (model) {
    setting = *model;
  }
}

}  // namespace

void Sampling::check() const {
  check_range("temperature", temperature, 0, 100);
  if (top_k < -1) fail<RequestError>("top_k is {}; it must be positive, or 0 for no limit.", top_k);
  check_range("top_p", top_p, 0, 1);
  check_range("min_p", min_p, 0, 1);
  check_range("repetition_penalty", repetition_penalty, 0.01, 100);
  check_range("presence_penalty", presence_penalty, -2, 2);
  check_range("frequency_penalty", frequency_penalty, -2, 2);
  for (const auto& [token, bias] : logit_bias) check_range("logit_bias", bias, -100, 100);
}

Sampling SamplingRequest::resolve(const GenerationDefaults& model) const {
  Sampling sampling;
  const bool wants_a_draw =
      seed || top_k || top_p || min_p || model.top_k || model.top_p || model.min_p;
  sampling.temperature = wants_a_draw ? 1 : 0;
  choose(sampling.temperature, temperature, model.temperature);
  choose(sampling.top_k, top_k, model.top_k);
  choose(sampling.top_p, top_p, model.top_p);
  choose(sampling.min_p, min_p, model.min_p);
  choose(sampling.repetition_penalty, repetition_penalty, model.repetition_penalty);
  sampling.presence_penalty = presence_penalty.value_or(0);
  sampling.frequency_penalty = frequency_penalty.value_or(0);
  // 32 bits, so that a drawn seed survives being printed as a JSON number.
  sampling.seed = seed ? *seed : std::random_device()();
  sampling.check();
  return sampling;
}

}  // namespace tandem
