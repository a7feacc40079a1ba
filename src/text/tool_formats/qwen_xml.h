#pragma once

#include <string_view>

// These are the tags within one of Qwen's XML calls.
namespace tandem::xml {

inline constexpr std::string_view kFunction = "<function=";
inline constexpr std::string_view kFunctionEnd = "</function>";
inline constexpr std::string_view kParameter = "<parameter=";
inline constexpr std::string_view kParameterEnd = "</parameter>";
inline constexpr std::string_view kValueEnd = "\n</parameter>\n";

}  // namespace tandem::xml
