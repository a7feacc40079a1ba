#pragma once

#include <string_view>
#include <vector>

#include "formats/hub/resolve.h"

// The small files that we read from a repository in transformers' layout.
namespace tandem::hub {

inline constexpr std::string_view kConfigFile = "config.json";
inline constexpr std::string_view kGenerationFile = "generation_config.json";
inline constexpr std::string_view kTokenizerFile = "tokenizer.json";

// A model works without these, but differently, so one that the hub has must not be missed.
inline std::vector<std::string_view> optional_files(Need need) {
  return {"tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
          need == Need::weights ? kGenerationFile : kConfigFile};
}

}  // namespace tandem::hub
