#include "hub/model_files.h"

#include <algorithm>

#include "formats/safetensors.h"
#include "models/lora/adapter_files.h"
#include "models/vision/tower_checkpoint.h"

namespace tandem::hub {

std::string_view tokenizer_file(const std::function<bool(std::string_view name)>& has) {
  for (const std::string_view name : kTokenizerFiles) {
    if (has(name)) return name;
  }
  return kTokenizerFiles.front();
}

std::vector<std::string> adapter_files_among(std::span<const std::string> files,
                                             const ModelId& id) {
  const auto has = [&](std::string_view name) { return std::ranges::count(files, name) > 0; };
  if (id.quant.empty() && has(kAdapterConfig) && has(kAdapterWeights))
    return {std::string(kAdapterConfig), std::string(kAdapterWeights)};
  std::vector<std::string> ggufs = gguf_models(files);
  if (!id.quant.empty()) ggufs = matching_ggufs(ggufs, id);
  if (ggufs.size() != 1) return {};
  return ggufs;
}

bool has_whole_weights(const std::filesystem::path& folder) {
  const auto has = [&](std::string_view name) {
    std::error_code gone;
    return std::filesystem::is_regular_file(folder / name, gone);
  };
  try {
    return has(kSafetensorsFile) ||
           (has(kSafetensorsIndex) &&
            std::ranges::all_of(read_shard_names(folder / kSafetensorsIndex), has));
  } catch (const Error&) {
    return false;  // Fetching replaces a damaged index, or else reports it.
  }
}

bool names_known_tower(const std::filesystem::path& folder) {
  try {
    return has_known_tower(JsonValue::read(folder / kConfigFile));
  } catch (const Error&) {
    return false;  // Opening the model reports it.
  }
}

std::vector<std::string> dense_stage_files(const JsonValue& modules) {
  std::vector<std::string> names;
  for (const JsonValue& stage : modules.items()) {
    const std::string folder = stage["path"].string().value_or("");
    if (!stage["type"].string().value_or("").ends_with("Dense") || !is_safe_relative_path(folder))
      continue;
    for (const std::string_view name : {kConfigFile, kSafetensorsFile})
      names.push_back((folder + "/").append(name));
  }
  return names;
}

}  // namespace tandem::hub
