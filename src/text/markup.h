#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// How a model writes what is not its answer: reasoning, and calls of tools.
namespace tandem {

enum class ToolFormat : uint8_t {
  hermes,         // <tool_call> {"name": …, "arguments": …} </tool_call>
  qwen_xml,       // <tool_call> <function=NAME> <parameter=KEY> … </function> </tool_call>
  llama3,         // {"name": …, "parameters": …}, as the whole answer
  mistral,        // [TOOL_CALLS][{"name": …, "arguments": …}, …]
  mistral_named,  // [TOOL_CALLS]NAME[ARGS]{…}
  gemma,          // <|tool_call>call:NAME{KEY:<|"|>…<|"|>,…}<tool_call|>
  harmony,        // <|channel|>commentary to=functions.NAME<|message|>{…}, as a message of its own
};
inline constexpr auto kToolFormatNames = std::to_array<std::string_view>(
    {"hermes", "qwen_xml", "llama3", "mistral", "mistral_named", "gemma", "harmony"});

inline constexpr std::string_view kToolCall = "<tool_call>";
inline constexpr std::string_view kToolCallEnd = "</tool_call>";
inline constexpr std::string_view kPythonTag = "<|python_tag|>";
inline constexpr std::string_view kToolCalls = "[TOOL_CALLS]";
inline constexpr std::string_view kCallId = "[CALL_ID]";
inline constexpr std::string_view kArgs = "[ARGS]";

namespace xml {
inline constexpr std::string_view kFunction = "<function=";
inline constexpr std::string_view kFunctionEnd = "</function>";
inline constexpr std::string_view kParameter = "<parameter=";
inline constexpr std::string_view kParameterEnd = "</parameter>";
inline constexpr std::string_view kValueEnd = "\n</parameter>\n";
}  // namespace xml

namespace gemma {
inline constexpr std::string_view kCall = "<|tool_call>";
inline constexpr std::string_view kName = "call:";
inline constexpr std::string_view kCallEnd = "<tool_call|>";
inline constexpr std::string_view kQuote = R"(<|"|>)";
}  // namespace gemma

namespace harmony {
inline constexpr std::string_view kChannel = "<|channel|>";
inline constexpr std::string_view kRecipient = " to=";
inline constexpr std::string_view kFunctions = "functions.";
inline constexpr std::string_view kMessage = "<|message|>";
inline constexpr std::string_view kAnalysis = "<|channel|>analysis<|message|>";
inline constexpr std::string_view kFinal = "<|channel|>final<|message|>";
inline constexpr std::string_view kEnd = "<|end|>";
inline constexpr std::string_view kNext = "<|end|><|start|>assistant";  // Then another header.
}  // namespace harmony

// What calls begin with. Under llama3, only at the start of the answer.
std::span<const std::string_view> call_starts(ToolFormat format);
// What in them may be, or hold, special tokens.
std::span<const std::string_view> call_markers(ToolFormat format);

struct Markup {
  ToolFormat tools = ToolFormat::hermes;
  // If not, the server has to describe tools and write earlier calls itself.
  bool template_has_tools = false;
  std::string_view reasoning_start;  // Empty for a model that does not reason.
  std::string_view reasoning_end;

  // Adds what a chat template shows of them.
  void learn(std::string_view template_source);
};

}  // namespace tandem
