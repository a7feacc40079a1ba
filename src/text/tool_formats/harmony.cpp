// Harmony, the format of gpt-oss, makes a single call as a message of its own:
// <|channel|>commentary to=functions.NAME<|message|>{…}. OutputParser reads the headers.

#include "text/tool_formats/harmony.h"
#include "text/tool_formats/call_grammar.h"
#include "text/tool_formats/json_calls.h"
#include "text/tool_formats/tool_format.h"

namespace tandem {
namespace {

constexpr std::string_view kHarmonyMarkers[]{harmony::kNext, harmony::kFinal, "<|constrain|>"};
constexpr std::string_view kHarmonyEfforts[]{"low", "medium", "high"};

void add_harmony_call(CallGrammar& calls, grammar::Node from) {
  const std::string type = R"(( ?<\|constrain\|>json| json)?<\|message\|>)";
  calls.builder().end(calls.function(from, "<|channel|>commentary to=functions.", "", type));
  calls.builder().end(calls.function(from, " to=functions.", "<|channel|>commentary", type));
}

}  // namespace

constinit const ToolFormat kHarmonyFormat{
    .name = "harmony",
    .recognizes = [](std::string_view source) { return mentions(source, harmony::kFinal); },
    .starts = {&harmony::kNext, 1},
    .markers = kHarmonyMarkers,
    .answer_header = harmony::kFinal,
    .layout = grammar::JsonRules::Layout::free,  // The models write JSON with spaces or without.
    .add_calls = add_harmony_call,
    .make_reader = make_named_call_reader,
    .quirks = {.efforts = kHarmonyEfforts},
};

}  // namespace tandem
