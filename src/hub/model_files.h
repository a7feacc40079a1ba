#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/model_id.h"
#include "json/value.h"

// The small files that we read from a repository in transformers' layout.
namespace tandem::hub {

inline constexpr std::string_view kConfigFile = "config.json";
inline constexpr std::string_view kGenerationFile = "generation_config.json";

// The first of these that a model has is its tokenizer.
inline constexpr std::array<std::string_view, 3> kTokenizerFiles{"tokenizer.json", "tekken.json",
                                                                 "tiktoken.model"};

// A tokenizer works without these files, but differently, so any that the hub has must be fetched.
inline constexpr std::array<std::string_view, 5> kOptionalFiles{
    kConfigFile, kGenerationFile, "tokenizer_config.json", "special_tokens_map.json",
    "chat_template.jinja"};

// transformers caches this file whenever it exists, but does not record when it is absent.
inline constexpr std::string_view kToolTemplateFile = "additional_chat_templates/tool_use.jinja";

// The cache has this name as absent if a repository has no mmproj file.
inline constexpr std::string_view kAnyProjector = "mmproj.gguf";

// Returns the model's tokenizer file, or the usual one if `has` finds none.
std::string_view tokenizer_file(const std::function<bool(std::string_view name)>& has);

// Returns PEFT's two files, or the one GGUF file that the id means, or nothing.
std::vector<std::string> adapter_files_among(std::span<const std::string> files, const ModelId& id);

// Returns true if the folder has model.safetensors, or every shard that its index names.
bool has_whole_weights(const std::filesystem::path& folder);

// Returns true if the folder's config.json can be read, and names a vision tower that tandem runs.
bool names_known_tower(const std::filesystem::path& folder);

// Returns the settings and weights of the stages that sentence-transformers' modules.json lists and
// that have weights of their own.
std::vector<std::string> dense_stage_files(const JsonValue& modules);

}  // namespace tandem::hub
