#include "hub/model_files.h"

#include "formats/safetensors.h"
#include "models/vision/tower_checkpoint.h"

namespace tandem::hub {

std::string_view tokenizer_file(const std::function<bool(std::string_view name)>& has) {
  for (const std::string_view name : kTokenizerFiles) {
    if (has(name)) return name;
  }
  return kTokenizerFiles.front();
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
