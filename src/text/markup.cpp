#include "text/markup.h"

#include <optional>

namespace tandem {

std::span<const std::string_view> call_starts(ToolFormat format) {
  static constexpr std::string_view kLlama[]{kPythonTag, R"({"name")", R"({"type": "function")"};
  return format == ToolFormat::llama3 ? kLlama : call_markers(format).first(1);
}

std::span<const std::string_view> call_markers(ToolFormat format) {
  static constexpr std::string_view kTags[]{kToolCall, kToolCallEnd};
  static constexpr std::string_view kMistral[]{kToolCalls, kCallId, kArgs};
  static constexpr std::string_view kGemma[]{gemma::kCall, gemma::kCallEnd, gemma::kQuote};
  static constexpr std::string_view kHarmony[]{harmony::kNext, harmony::kFinal, "<|constrain|>"};
  if (format == ToolFormat::gemma) return kGemma;
  if (format == ToolFormat::harmony) return kHarmony;
  if (format == ToolFormat::llama3) return {&kPythonTag, 1};
  if (format == ToolFormat::hermes || format == ToolFormat::qwen_xml) return kTags;
  return kMistral;
}

void Markup::learn(std::string_view template_source) {
  const auto has = [&](std::string_view text) {
    return template_source.find(text) != std::string_view::npos;
  };
  for (const auto& [start, end] : {std::pair{"<think>", "</think>"},
                                   {"[THINK]", "[/THINK]"},
                                   {"<|channel>thought", "<channel|>"}}) {
    if (!has(start) && !has(end)) continue;
    reasoning_start = start;
    reasoning_end = end;
  }
  if (has(harmony::kFinal)) {
    reasoning_start = harmony::kAnalysis;
    reasoning_end = harmony::kNext;
    tools = ToolFormat::harmony;
    template_has_tools = true;
    return;
  }
  if (!has("tools") || !has("tool_calls")) return;
  std::optional<ToolFormat> format;
  if (has(kToolCall) && has("\"arguments")) format = ToolFormat::hermes;
  if (has(kToolCall) && has(xml::kParameter)) format = ToolFormat::qwen_xml;
  if (has("ipython") && has("\"parameters\": ")) format = ToolFormat::llama3;
  if (has(kToolCalls)) format = has(kArgs) ? ToolFormat::mistral_named : ToolFormat::mistral;
  if (has(gemma::kCall)) format = ToolFormat::gemma;
  tools = format.value_or(tools);
  template_has_tools = template_has_tools || format;
}

}  // namespace tandem
