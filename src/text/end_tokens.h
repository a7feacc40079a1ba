#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace tandem {

class GgufMetadata;

// Many models declare one EOS, and end their turns with one of these tokens.
inline constexpr auto kEndOfTurnNames = std::to_array<std::string_view>(
    {"<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|eot|>",
     "<|eom|>", "<|end|>", "<|return|>", "<|call|>", "<end_of_turn>", "<turn|>", "<|tool_response>",
     "<eos>", "<\uFF5Cend\u2581of\u2581sentence\uFF5C>"});

// Where a vocabulary has Harmony's <|return|>, its <|end|> only closes one message of a turn.
inline constexpr std::string_view kHarmonyTurnEnd = "<|return|>";
inline constexpr std::string_view kHarmonyMessageEnd = "<|end|>";

// The tokens that a file names as ends, and those that are spelled as one. Conversion keeps only
// one of a model's EOS ids, and often types the others as ordinary text. The ids may lie beyond the
// vocabulary.
std::vector<TokenId> gguf_end_tokens(const GgufMetadata& metadata);

}  // namespace tandem
