#include "api/model_defaults.h"

#include "api/generation/generation_spec.h"
#include "engine/sampling/settings.h"

namespace tandem::api {

ModelDefaults ModelDefaults::of(const ServedModel& model) {
  ModelDefaults defaults{model.names.front(), std::nullopt, model.default_max_tokens, {}};
  if (model.context_length > 0) defaults.context_length = model.context_length;
  if (model.type != &kTextModel) return defaults;
  const Sampling usual = resolve_sampling({}, 0, model);
  for_each_sampling_setting(
      [&](const auto& setting) { defaults.sampling.*setting.requested = usual.*setting.value; });
  return defaults;
}

}  // namespace tandem::api
