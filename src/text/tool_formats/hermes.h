#pragma once

#include <string_view>

// These tags surround a call in Hermes's format, which is used when a template has none of its own.
namespace tandem {

inline constexpr std::string_view kToolCall = "<tool_call>";
inline constexpr std::string_view kToolCallEnd = "</tool_call>";
inline constexpr std::string_view kToolCallTags[]{kToolCall, kToolCallEnd};

}  // namespace tandem
