#include "text/tool_formats/tool_format.h"

namespace tandem {

std::span<const ToolFormat* const> tool_formats() {
  static constexpr const ToolFormat* kFormats[]{
      &kHarmonyFormat,    &kMuseFormat,         &kGemmaFormat,         &kDeepSeekV32Format,
      &kDeepSeekV4Format, &kDeepSeekV3Format,   &kDeepSeekV31Format,   &kKimiFormat,
      &kMiniMaxM3Format,  &kMistralNamedFormat, &kMistralFormat,       &kLlama3Format,
      &kQwenXmlFormat,    &kGlmXmlFormat,       &kGlmXmlCompactFormat, &kMiniMaxFormat,
      &kHermesFormat,     &kLfm2Format,         &kOlmo3Format,         &kPhi4Format,
      &kGraniteFormat,    &kNemotronFormat,     &kGlm4Format,
  };
  return kFormats;
}

const MessageHeaders* headers_with(std::string_view reasoning_start) {
  for (const ToolFormat* format : tool_formats()) {
    if (format->has_headers() && format->headers->reasoning == reasoning_start)
      return format->headers;
  }
  return nullptr;
}

}  // namespace tandem
