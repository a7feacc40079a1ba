#include <cmath>

#include "formats/safetensors.h"
#include "fuzz/model_checks.h"

// The input is read as config.json, as generation_config.json and as an index of shards.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tandem;
  std::optional<JsonValue> json;
  fuzz::passes_or_names("c.json", [&] {
    json = JsonValue::parse({reinterpret_cast<const char*>(data), size}, "c.json");
  });
  if (!json) return 0;

  fuzz::passes_or_names("c.json", [&] {
    const ModelSettings settings = settings_from_json(*json, json);
    const ModelConfig& config = settings.config;
    fuzz::require(config.head_dim > 0 && config.heads % config.kv_heads == 0, "heads are sound");
    fuzz::require(std::ssize(config.windows) == config.layers, "each layer has a window");
    fuzz::require(std::isfinite(config.rope_scaling.factor) && config.rope_scaling.factor >= 1,
                  "the scaling is sound");
    fuzz::require(parameter_count(settings) > 0, "there are parameters");
  });
  fuzz::passes_or_names("c.json", [&] {
    for (const std::string& name : shard_names(*json)) {
      const auto path = (std::filesystem::path("/model") / name).lexically_normal();
      fuzz::require(path.string().starts_with("/model/"), "a shard is in the model's folder");
    }
  });
  return 0;
}
