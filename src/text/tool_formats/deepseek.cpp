// DeepSeek V3.1 writes <｜tool▁call▁begin｜>NAME<｜tool▁sep｜>{…}<｜tool▁call▁end｜>, with all its
// calls in one block. V3 and R1 write "function" before the separator, and after it the name and
// the arguments in a code fence. Their templates show calls, but do not list the tools.

#include "text/jinja/print.h"
#include "text/tool_formats/call_grammar.h"
#include "text/tool_formats/json_calls.h"

namespace tandem {
namespace {

constexpr std::string_view kDeepSeekSeparator = "<｜tool▁sep｜>";

constexpr CallBlock deepseek_block(std::string_view (*name_in)(std::string_view head)) {
  return {.start = "<｜tool▁calls▁begin｜>",
          .end = "<｜tool▁calls▁end｜>",
          .call_start = "<｜tool▁call▁begin｜>",
          .call_end = "<｜tool▁call▁end｜>",
          .name_in = name_in};
}

struct DeepSeekSpelling {
  CallBlock block;
  std::string_view before_name;
  std::string_view before_arguments;
  std::string_view after_arguments;
  std::string_view between_calls;
};

constexpr DeepSeekSpelling kDeepSeekPlain{.block = deepseek_block([](std::string_view head) {
                                            return head.substr(0, head.find(kDeepSeekSeparator));
                                          }),
                                          .before_name = "",
                                          .before_arguments = kDeepSeekSeparator,
                                          .after_arguments = "",
                                          .between_calls = ""};

constexpr DeepSeekSpelling kDeepSeekFenced{
    .block = deepseek_block([](std::string_view head) {
      const size_t separator = head.find(kDeepSeekSeparator);
      if (separator == std::string_view::npos) return std::string_view();
      head.remove_prefix(separator + kDeepSeekSeparator.size());
      return head.substr(0, head.find('`'));
    }),
    .before_name = "function<｜tool▁sep｜>",
    .before_arguments = "\n```json\n",
    .after_arguments = "\n```",
    .between_calls = "\n"};

constexpr std::string_view kDeepSeekMarkers[]{kDeepSeekPlain.block.start, kDeepSeekPlain.block.end,
                                              kDeepSeekPlain.block.call_start,
                                              kDeepSeekPlain.block.call_end, kDeepSeekSeparator};

template <const DeepSeekSpelling& kSpelling>
void add_deepseek_calls(CallGrammar& calls, grammar::Node from) {
  grammar::Builder& builder = calls.builder();
  const grammar::Node arguments =
      calls.function(builder.literal(from, kSpelling.block.call_start), kSpelling.before_name,
                     std::string(kSpelling.before_arguments));
  const grammar::Node call = builder.literal(builder.literal(arguments, kSpelling.after_arguments),
                                             kSpelling.block.call_end);
  calls.repeat(call, kSpelling.between_calls, from);
  builder.end(builder.literal(call, kSpelling.block.end));
}

template <const DeepSeekSpelling& kSpelling>
MarkedText describe_deepseek_tools(std::span<const jinja::Value> functions) {
  MarkedText text("## Tools\nYou may call these functions:\n");
  for (const jinja::Value& function : functions) {
    const jinja::Dict& fields = function.dict();
    text.append(fmt::format("\n### {}\nDescription: {}\n\nParameters: {}\n",
                            fields.find("name")->view(), fields.find("description")->view(),
                            jinja::to_json(*fields.find("parameters"), {}).view()),
                Origin::request);
  }
  const CallBlock& block = kSpelling.block;
  text.append(fmt::format("\nTo call one, write exactly this, with its name and with arguments "
                          "that meet its schema:\n{}{}{}NAME{}{}{}{}{}\n"
                          "Several calls go into one such block.",
                          block.start, block.call_start, kSpelling.before_name,
                          kSpelling.before_arguments, R"({"a parameter": "its value"})",
                          kSpelling.after_arguments, block.call_end, block.end),
              Origin::trusted);
  return text;
}

template <const DeepSeekSpelling& kSpelling>
constexpr ToolFormat deepseek_format(std::string_view name, bool (*recognizes)(std::string_view)) {
  return {
      .name = name,
      .recognizes = recognizes,
      .starts = {&kSpelling.block.start, 1},
      .markers = kDeepSeekMarkers,
      .layout = grammar::JsonRules::Layout::free,
      .add_calls = add_deepseek_calls<kSpelling>,
      .make_reader =
          [](const ToolSchemas& /*schemas*/) { return make_call_block_reader(kSpelling.block); },
      .describe_tools = describe_deepseek_tools<kSpelling>};
}

}  // namespace

constinit const ToolFormat kDeepSeekV3Format =
    deepseek_format<kDeepSeekFenced>("deepseek_v3", [](std::string_view source) {
      return mentions(source, kDeepSeekSeparator) && mentions(source, "```json");
    });

constinit const ToolFormat kDeepSeekV31Format = deepseek_format<kDeepSeekPlain>(
    "deepseek_v31", [](std::string_view source) { return mentions(source, kDeepSeekSeparator); });

}  // namespace tandem
