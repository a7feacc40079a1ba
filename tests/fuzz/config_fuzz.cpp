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
    // Recording throws another kind of exception if sizes that were accepted do not fit together.
    const ModelDefinition definition(*json, fuzz::no_files);
    const ModelDescription model = definition.describe();
    static_cast<void>(definition.generation_defaults(model, json));
    const Rope rope = model.draft_base ? model.draft_base->rope : Rope{};
    fuzz::require(std::isfinite(rope.scaling.factor) && rope.scaling.factor >= 1,
                  "the scaling is sound");
    fuzz::require(parameter_count(model) > 0, "there are parameters");
  });
  fuzz::passes_or_names("c.json", [&] {
    for (const std::string& name : shard_names(*json)) {
      const auto path = (std::filesystem::path("/model") / name).lexically_normal();
      fuzz::require(path.string().starts_with("/model/"), "a shard is in the model's folder");
    }
  });
  return 0;
}
