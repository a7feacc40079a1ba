#include "models/find_architecture.h"

#include <algorithm>

#include "base/error.h"
#include "models/builder/config.h"

namespace tandem {
namespace {

using Column = std::string_view Architecture::*;

// For a type that starts like this, the nearest models that do run.
constexpr std::pair<std::string_view, std::string_view> kRelatives[]{
    {"qwen", "Qwen3.5, Qwen3 or Qwen2.5"},
    {"llava", "Qwen3.5, Qwen3-VL, Gemma 4 or SmolVLM"},
    {"llama", "Llama 3"},
    {"mllama", "Llama 3"},
    {"gemma", "Gemma 4, 3 or 2"},
    {"mistral", "Ministral 3, Devstral 2 or Mistral Small 3"},
    {"deepseek", "DeepSeek V3.2, V3.1, V3 or R1"},
    {"kimi", "Kimi K2"},
    {"glm", "GLM-5, GLM-4.7-Flash, GLM-4.5, GLM-4.5-Air or GLM-4-0414"},
    {"chatglm", "GLM-4-0414"},
    {"phi", "Phi-4, Phi-4-mini or Phi-3"},
    {"olmo", "OLMo 3 or 2"},
    {"granite", "Granite 4 or 3"},
    {"minimax", "MiniMax M3 or M2"},
    {"nemotron", "Nemotron 3"},
    {"lfm", "LFM2"},
    {"mamba", "Granite 4 or Nemotron 3, which have Mamba-2 layers"},
};

const Architecture* find_architecture(Column column, std::string_view name) {
  const auto* found = std::ranges::find(kArchitectures, name, column);
  return name.empty() || found == std::end(kArchitectures) ? nullptr : found;
}

std::string list_names(Column column, bool only_embedders = false) {
  std::vector<std::string_view> names;
  for (const Architecture& row : kArchitectures) {
    const bool is_wanted =
        !only_embedders || row.task == Task::generates_or_embeds || row.task == Task::encodes;
    if (is_wanted && find_architecture(column, row.*column) == &row) names.push_back(row.*column);
  }
  return one_of(names);
}

std::string what_to_use(Column column, std::string_view name) {
  for (const auto& [start, relatives] : kRelatives) {
    if (name.starts_with(start))
      return fmt::format("Use {}, or another model of type {}.", relatives, list_names(column));
  }
  return fmt::format("Use a model of type {}.", list_names(column));
}

}  // namespace

const Architecture& architecture_of(const JsonValue& config) {
  const JsonValue name = config["model_type"];
  if (!name.is_set()) name.expect(list_names(&Architecture::model_type));
  const std::string type = Config(config, config).model_type();
  const Architecture* row = find_architecture(&Architecture::model_type, type);
  if (row == nullptr || (type != name.string() && !row->has_towers()))
    name.refuse(what_to_use(&Architecture::model_type, type));
  return *row;
}

const Architecture& architecture_of(const GgufMetadata& metadata) {
  const std::string& file = metadata.file_name();
  const std::string kind = metadata.string("general.type").value_or("model");
  if (kind != "model") {
    fail("{}: 'general.type' is {}, which is not supported. Use a whole model.", file,
         printable(kind));
  }
  const std::optional<std::string> name = metadata.string("general.architecture");
  if (!name) fail("{}: the key 'general.architecture' is missing. Convert the model again.", file);
  const Architecture* architecture = find_architecture(&Architecture::gguf, *name);
  if (architecture == nullptr) {
    fail("{}: 'general.architecture' is {}, which is not supported. {}", file, printable(*name),
         what_to_use(&Architecture::gguf, *name));
  }
  return *architecture;
}

std::string types_that_embed() { return list_names(&Architecture::model_type, true); }

}  // namespace tandem
