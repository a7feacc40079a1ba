#pragma once

#include <string_view>

// These are the markers of Gemma's calls.
namespace tandem::gemma {

inline constexpr std::string_view kCall = "<|tool_call>";
inline constexpr std::string_view kName = "call:";
inline constexpr std::string_view kCallEnd = "<tool_call|>";
inline constexpr std::string_view kQuote = R"(<|"|>)";

}  // namespace tandem::gemma
