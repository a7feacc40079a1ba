#include "engine/sampling/sampling.h"

#include <random>

#include "engine/sampling/settings.h"

namespace tandem {

void Sampling::check() const {
  for_each_sampling_setting([&](const auto& setting) { setting.check(this->*setting.value); });
  for (const auto& [token, bias] : logit_bias) {
    if (bias >= -100 && bias <= 100) continue;
    fail<RequestError>("logit_bias is {}; it must be from -100 to 100.", double{bias});
  }
}

Sampling SamplingRequest::resolve(const GenerationDefaults& model) const {
  Sampling sampling;
  const bool wants_a_draw =
      seed || top_k || top_p || min_p || model.top_k || model.top_p || model.min_p;
  sampling.temperature = wants_a_draw ? 1 : 0;
  for_each_sampling_setting([&](const auto& setting) {
    auto& value = sampling.*setting.value;
    if (setting.model_default != nullptr && model.*setting.model_default)
      value = *(model.*setting.model_default);
    value = (this->*setting.requested).value_or(value);
  });
  // A drawn seed has 32 bits, so that it survives being printed as a JSON number.
  sampling.seed = seed ? *seed : std::random_device()();
  sampling.check();
  return sampling;
}

}  // namespace tandem
