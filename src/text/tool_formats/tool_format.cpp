#include "text/tool_formats/tool_format.h"

namespace tandem {

std::span<const ToolFormat* const> tool_formats() {
  static constexpr const ToolFormat* kFormats[]{
      &kHarmonyFormat, &kGemmaFormat,   &kMistralNamedFormat, &kMistralFormat,
      &kLlama3Format,  &kQwenXmlFormat, &kHermesFormat,
  };
  return kFormats;
}

}  // namespace tandem
