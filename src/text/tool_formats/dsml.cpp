// DeepSeek V3.2 writes <｜DSML｜function_calls> <｜DSML｜invoke name="NAME">
// <｜DSML｜parameter name="KEY" string="true">…</｜DSML｜parameter> and so on, with all its calls
// in one block. V4 calls that block "tool_calls".

#include "text/tool_formats/call_grammar.h"
#include "text/tool_formats/tagged_calls.h"

namespace tandem {
namespace {

constexpr TaggedSyntax dsml_tags(std::string_view block_start, std::string_view block_end) {
  return {.block_start = block_start,
          .block_end = block_end,
          .name_start = R"(<｜DSML｜invoke name=")",
          .name_end = R"(">)",
          .arguments = {.key_start = R"(<｜DSML｜parameter name=")",
                        .key_end = R"(" string=")",
                        .string_start = R"(true">)",
                        .json_start = R"(false">)",
                        .value_end = "</｜DSML｜parameter>",
                        .end = "</｜DSML｜invoke>",
                        .line_break = "\n"}};
}

constexpr TaggedSyntax kDsmlV32Tags =
    dsml_tags("<｜DSML｜function_calls>", "</｜DSML｜function_calls>");
constexpr TaggedSyntax kDsmlV4Tags = dsml_tags("<｜DSML｜tool_calls>", "</｜DSML｜tool_calls>");
// The models write a blank line before the block, even where no text precedes it.
constexpr std::string_view kDsmlV32Starts[]{"\n\n<｜DSML｜function_calls>",
                                            kDsmlV32Tags.block_start};
constexpr std::string_view kDsmlV4Starts[]{"\n\n<｜DSML｜tool_calls>", kDsmlV4Tags.block_start};
constexpr std::string_view kDsmlMarkers[]{"<｜DSML｜", "</｜DSML｜"};

template <const TaggedSyntax& kTags>
void add_dsml_calls(CallGrammar& calls, grammar::Node from) {
  grammar::Builder& builder = calls.builder();
  const grammar::Node line = builder.literal(from, "\n");
  // A call without arguments has an empty line in their place.
  const grammar::Node call = calls.function(line, kTags.name_start, "\">\n", R"(\n?)");
  calls.repeat(call, "\n", line);
  builder.end(builder.literal(builder.literal(call, "\n"), kTags.block_end));
}

template <const TaggedSyntax& kTags>
constexpr ToolFormat dsml_format(std::string_view name, std::span<const std::string_view> starts) {
  return {.name = name,
          // Templates join the tag from its token and its name.
          .recognizes =
              [](std::string_view source) {
                return mentions(source, kDsmlMarkers[0].substr(1)) &&
                       mentions(source, kTags.block_start.substr(kDsmlMarkers[0].size()));
              },
          .starts = starts,
          .markers = kDsmlMarkers,
          .syntax = &kTags.arguments,
          .add_calls = add_dsml_calls<kTags>,
          .make_reader = make_reader_of<kTags>};
}

}  // namespace

constinit const ToolFormat kDeepSeekV32Format =
    dsml_format<kDsmlV32Tags>("deepseek_v32", kDsmlV32Starts);
constinit const ToolFormat kDeepSeekV4Format =
    dsml_format<kDsmlV4Tags>("deepseek_v4", kDsmlV4Starts);

}  // namespace tandem
