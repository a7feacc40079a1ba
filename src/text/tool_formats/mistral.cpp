// Mistral's older models write [TOOL_CALLS][{"name": …, "arguments": …}, …], and its newer ones
// write [TOOL_CALLS]NAME[ARGS]{…}.

#include "text/tool_formats/call_grammar.h"
#include "text/tool_formats/json_calls.h"
#include "text/tool_formats/tool_format.h"

namespace tandem {
namespace {

constexpr std::string_view kToolCalls = "[TOOL_CALLS]";
constexpr std::string_view kArgs = "[ARGS]";
constexpr std::string_view kMistralMarkers[]{kToolCalls, "[CALL_ID]", kArgs};

void add_mistral_list(CallGrammar& calls, grammar::Node from) {
  grammar::Builder& builder = calls.builder();
  const grammar::Node item = builder.pattern(from, R"( ?\[)");
  const grammar::Node call = builder.pattern(
      calls.function(item, R"({"name": ")", R"(", "arguments": )"), R"((, "id": "\w{9}")?\})");
  calls.repeat(call, ", ", item);
  builder.end(builder.literal(call, "]"));
}

void add_mistral_named_calls(CallGrammar& calls, grammar::Node from) {
  const grammar::Node call = calls.function(from, "", "", R"((\[CALL_ID\]\w{9})?\[ARGS\])");
  calls.repeat(call, kToolCalls, from);
  calls.builder().end(call);
}

}  // namespace

constinit const ToolFormat kMistralFormat{
    .name = "mistral",
    .recognizes = [](std::string_view source) { return mentions(source, kToolCalls); },
    .starts = {&kToolCalls, 1},
    .markers = kMistralMarkers,
    .add_calls = add_mistral_list,
    .make_reader = make_call_objects_reader,
    .quirks = {.needs_short_ids = true},
};

constinit const ToolFormat kMistralNamedFormat{
    .name = "mistral_named",
    .recognizes =
        [](std::string_view source) {
          return mentions(source, kToolCalls) && mentions(source, kArgs);
        },
    .starts = {&kToolCalls, 1},
    .markers = kMistralMarkers,
    .add_calls = add_mistral_named_calls,
    .make_reader = make_named_call_reader,
    .quirks = {.needs_short_ids = true},
};

}  // namespace tandem
