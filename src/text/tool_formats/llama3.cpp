// Llama 3 writes {"name": …, "parameters": …}, as the whole answer.

#include "text/tool_formats/call_grammar.h"
#include "text/tool_formats/json_calls.h"
#include "text/tool_formats/tool_format.h"

namespace tandem {
namespace {

constexpr std::string_view kPythonTag = "<|python_tag|>";
constexpr std::string_view kLlamaStarts[]{kPythonTag, R"({"name")", R"({"type": "function")"};

std::vector<std::string> llama_starts_for(std::string_view function) {
  return {fmt::format(R"({{"name": "{}", "parameters": )", function),
          fmt::format(R"({{"type": "function", "name": "{}", "parameters": )", function)};
}

void add_llama_call(CallGrammar& calls, grammar::Node from) {
  grammar::Builder& builder = calls.builder();
  const grammar::Node call =
      builder.pattern(from, R"((<\|python_tag\|>)?\{("type": "function", )?)");
  builder.end(builder.literal(calls.function(call, R"("name": ")", R"(", "parameters": )"), "}"));
}

}  // namespace

constinit const ToolFormat kLlama3Format{
    .name = "llama3",
    .recognizes =
        [](std::string_view source) {
          return mentions(source, "ipython") && mentions(source, "\"parameters\": ");
        },
    .starts = kLlamaStarts,
    .markers = {&kPythonTag, 1},
    .whole_answer_starts = llama_starts_for,
    .add_calls = add_llama_call,
    .make_reader = make_call_objects_reader,
};

}  // namespace tandem
