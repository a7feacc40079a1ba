#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tandem {

// A chat model for the help to name.
struct SuggestedModel {
  std::string_view name;
  double gigabytes;  // The size of its download, which is about its size in memory.
  std::string_view note;
};

inline constexpr SuggestedModel kFirstModel{"HuggingFaceTB/SmolLM2-135M-Instruct", 0.3,
                                            "a quick test; too small to be right often"};

// Returns kFirstModel and then the few largest that leave room in `memory_bytes` for a context and
// for other programs.
std::vector<SuggestedModel> suggest_models(uint64_t memory_bytes);

inline constexpr std::string_view kAgentModelName = "qwen3:8b";
inline constexpr std::string_view kSpeechModelName = "openai/whisper-small";

}  // namespace tandem
