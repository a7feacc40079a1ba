#pragma once

#include <string_view>

// These tags surround a call in several formats, including the one that is used when a template has
// none.
namespace tandem {

inline constexpr std::string_view kToolCall = "<tool_call>";
inline constexpr std::string_view kToolCallEnd = "</tool_call>";
inline constexpr std::string_view kToolCallTags[]{kToolCall, kToolCallEnd};

}  // namespace tandem
