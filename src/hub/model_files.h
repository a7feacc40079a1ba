#pragma once

#include <array>
#include <string_view>

// The small files that we read from a repository in transformers' layout.
namespace tandem::hub {

inline constexpr std::string_view kConfigFile = "config.json";
inline constexpr std::string_view kGenerationFile = "generation_config.json";
inline constexpr std::string_view kTokenizerFile = "tokenizer.json";

// A tokenizer works without these, but differently, so one that the hub has must not be missed.
inline constexpr std::array<std::string_view, 5> kOptionalFiles{
    kConfigFile, kGenerationFile, "tokenizer_config.json", "special_tokens_map.json",
    "chat_template.jinja"};

// transformers caches this whenever it exists, but keeps no record that it does not.
inline constexpr std::string_view kToolTemplateFile = "additional_chat_templates/tool_use.jinja";

}  // namespace tandem::hub
