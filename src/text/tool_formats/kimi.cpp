// Kimi K2 writes
// <|tool_call_begin|>functions.NAME:N<|tool_call_argument_begin|>{…}<|tool_call_end|>, with all its
// calls in one block. N counts the calls of the whole conversation from 0.

#include "text/jinja/print.h"
#include "text/tool_formats/call_grammar.h"
#include "text/tool_formats/json_calls.h"
#include "text/tool_formats/kimi_declarations.h"

namespace tandem {
namespace {

constexpr std::string_view kKimiNamespace = "functions.";
constexpr std::string_view kKimiArguments = "<|tool_call_argument_begin|>";

// A function's own name may hold a colon too.
std::string_view name_in_kimi_id(std::string_view head) {
  std::string_view id = head.substr(0, head.find(kKimiArguments));
  if (id.starts_with(kKimiNamespace)) id.remove_prefix(kKimiNamespace.size());
  const size_t colon = id.find_last_not_of("0123456789 \n");
  return colon != std::string_view::npos && id[colon] == ':' ? id.substr(0, colon) : id;
}

constexpr CallBlock kKimiBlock{.start = "<|tool_calls_section_begin|>",
                               .end = "<|tool_calls_section_end|>",
                               .call_start = "<|tool_call_begin|>",
                               .call_end = "<|tool_call_end|>",
                               .name_in = name_in_kimi_id};
constexpr std::string_view kKimiMarkers[]{kKimiBlock.start, kKimiBlock.end, kKimiBlock.call_start,
                                          kKimiBlock.call_end, kKimiArguments};

void add_kimi_calls(CallGrammar& calls, grammar::Node from) {
  grammar::Builder& builder = calls.builder();
  const grammar::Node arguments =
      calls.function(builder.literal(from, kKimiBlock.call_start), kKimiNamespace, ":",
                     R"(\d{1,6}<\|tool_call_argument_begin\|>)");
  const grammar::Node call = builder.literal(arguments, kKimiBlock.call_end);
  calls.repeat(call, "", from);
  builder.end(builder.literal(call, kKimiBlock.end));
}

std::string write_kimi_calls(std::span<const PastCall> calls) {
  std::string text(kKimiBlock.start);
  for (const PastCall& call : calls) {
    text += fmt::format("{}{}{}{}{}", kKimiBlock.call_start, call.id, kKimiArguments,
                        jinja::to_json(call.arguments, {}).view(), kKimiBlock.call_end);
  }
  return text.append(kKimiBlock.end);
}

}  // namespace

constinit const ToolFormat kKimiFormat{
    .name = "kimi_k2",
    .recognizes = [](std::string_view source) { return mentions(source, kKimiArguments); },
    .starts = {&kKimiBlock.start, 1},
    .markers = kKimiMarkers,
    .layout = grammar::JsonRules::Layout::free,
    .add_calls = add_kimi_calls,
    .make_reader =
        [](const ToolSchemas& /*schemas*/) { return make_call_block_reader(kKimiBlock); },
    .write_calls = write_kimi_calls,
    .declare_tools = declare_kimi_tools,
    .quirks = {.numbers_calls = true, .calls_end_reasoning = true},
};

}  // namespace tandem
