#include <gmock/gmock.h>

#include <random>

#include "base/utf8.h"
#include "support/grammars.h"
#include "text/output_parser.h"
#include "text/tokenizer/spelling.h"

namespace tandem {
namespace {

struct Case {
  const ToolFormat* format;
  std::string output;
  std::string shown;
  bool is_usual = true;  // As the model's template writes it, so the grammar has to allow it.
};

constexpr std::string_view kSchema =
    R"({"properties": {"s": {"type": "string"}, "n": {"type": "integer"},
    "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "list": {"type": "array"}}})";

// These two write out a token that stands before every tag, for which the text has "@".
std::string dsml(std::string_view text) { return replace_all(text, "@", "｜DSML｜"); }
std::string m3(std::string_view text) { return replace_all(text, "@", "]<]minimax[>["); }

std::string m3_call(std::string_view arguments) {
  return m3(
      fmt::format("@<tool_call>\n@<invoke name=\"f\">{}@</invoke>\n@</tool_call>", arguments));
}

std::string kimi_call(std::string_view id, std::string_view arguments) {
  return fmt::format("<|tool_call_begin|>{}<|tool_call_argument_begin|>{}<|tool_call_end|>", id,
                     arguments);
}

std::vector<Case> cases() {
  const std::string arguments = R"({"s": "}é\"</tool_call>", "n": 1})";
  const std::string call = R"({"name": "f", "arguments": )" + arguments + "}";
  const std::string shown = " f" + arguments;
  return {
      {&kHermesFormat, "<think>\nHm <b>.\n</think>\n\nA <tool> b\n", "(Hm <b>.)A <tool> b\n"},
      {&kHermesFormat,
       "Wait.\n<tool_call>\n" + call + "\n</tool_call>\n<tool_call>\n" + call + "\n</tool_call>",
       "()Wait." + shown + shown},
      {&kHermesFormat, R"(<tool_call>{"arguments": {"a": [1]}, "name": "g"}</tool_call> Done)",
       R"(()Done g{"a": [1]})", false},
      {&kHermesFormat, R"(<tool_call>{"name":"g","arguments":"{\"a\":1}"}<tool_call>{"name":"h"})",
       R"(() g{"a":1} h{})", false},
      {&kHermesFormat, "Use <tool_call> é tags", "()Use <tool_call> é tags", false},
      {&kHermesFormat, "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": \"cut",
       R"(() f{"s": "cut)", false},
      {&kHermesFormat, " <thin ice", "() <thin ice"},
      {&kQwenXmlFormat,
       "Yes.\n\n<tool_call>\n<function=f>\n<parameter=s>\n12\n\"é\" "
       "</p>\n\n</parameter>\n<parameter=n>\n12\n</parameter>\n"
       "<parameter=maybe>\nnull\n</parameter>\n<parameter=list>\n[1, "
       "\"</parameter>\"]\n</parameter>\n</function>\n</tool_call>\n"
       "<tool_call>\n<function=f>\n</function>\n</tool_call>",
       R"(()Yes. f{"s": "12\n\"é\" </p>\n", "n": 12, "maybe": null, "list": [1, "</parameter>"]} f{})"},
      {&kQwenXmlFormat,
       "<tool_call><function=f><parameter=maybe>7</parameter><parameter=x>True</parameter></"
       "tool_call>",
       R"(() f{"maybe": "7", "x": true})", false},
      {&kLlama3Format, R"(<|python_tag|>{"name": "f", "parameters": )" + arguments + "}",
       "()" + shown},
      {&kLlama3Format, R"({"type": "function", "name": "f", "parameters": {}})", "() f{}"},
      {&kLlama3Format, R"({"name": "f", "parameters": {}}; {"name": "g", "parameters": {}})",
       "() f{} g{}", false},
      {&kLlama3Format, R"({"a": {"name": "f"}})", R"((){"a": {"name": "f"}})"},
      {&kMistralFormat,
       R"([TOOL_CALLS][{"name": "f", "arguments": {}, "id": "abcdefghi"}, )" + call + "]",
       "() f{}" + shown},
      {&kMistralNamedFormat,
       "So[TOOL_CALLS]f[CALL_ID]abcdefghi[ARGS]" + arguments + "[TOOL_CALLS]f[ARGS]{}",
       "()So" + shown + " f{}"},
      {&kGemmaFormat,
       R"(So<|tool_call>call:f{list:[{a:true},-1.5,<|"|><|"|>],maybe:null,n:1,s:<|"|>}é"<|
<tool_call|><|"|>}<tool_call|><|tool_call>call:f{}<tool_call|>)",
       R"(()So f{"list": [{"a": true}, -1.5, ""], "maybe": null, "n": 1, "s": "}é\"<|\n<tool_call|>"} f{})"},
      {&kGemmaFormat, R"(<|tool_call>call:f{ <|"|>a b<|"|> : None, s: word }<tool_call|> Done)",
       R"(()Done f{"a b": null, "s": "word"})", false},
      {&kGemmaFormat, "Use <|tool_call> é tags", "()Use <|tool_call> é tags", false},
      {&kHarmonyFormat,
       "<|channel|>analysis<|message|>Hm "
       "<|end.<|end|><|start|>assistant<|channel|>final<|message|>\nA <| b",
       "(Hm <|end.)\nA <| b"},
      {&kHarmonyFormat,
       "<|channel|>commentary to=functions.f <|constrain|>json<|message|>" + arguments,
       "()" + shown},
      {&kHarmonyFormat,
       "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant "
       "to=functions.f<|channel|>commentary json<|message|>{}",
       "()Wait. f{}"},
      {&kHarmonyFormat, "<|channel|>final <|constrain|>json<|message|>1", "()1", false},
      {&kHarmonyFormat, "No header", "()No header", false},
      {&kHarmonyFormat, "<|channel|>ana", "()", false},
      {&kMistralNamedFormat, "[TOOL] [1]", "()[TOOL] [1]"},
      {&kGlmXmlFormat,
       "So\n<tool_call>f\n<arg_key>s</arg_key>\n<arg_value>\n12 \"é\" </arg\n</arg_value>\n"
       "<arg_key>n</arg_key>\n<arg_value>12</arg_value>\n</tool_call>\n<tool_call>f\n</"
       "tool_call>\n",
       R"(()So f{"s": "\n12 \"é\" </arg\n", "n": 12} f{})"},
      {&kGlmXmlCompactFormat,
       R"(<tool_call>f<arg_key>s</arg_key><arg_value></arg_value><arg_key>list</arg_key>)"
       R"(<arg_value>["</arg_value>"]</arg_value></tool_call><tool_call>f</tool_call>)",
       R"(() f{"s": "", "list": ["</arg_value>"]} f{})"},
      {&kGlmXmlFormat, "Use <tool_call> tags é", "()Use <tool_call> tags é", false},
      {&kMiniMaxFormat,
       "So\n<minimax:tool_call>\n<invoke name=\"f\">\n<parameter name=\"s\">7</parameter>\n"
       "<parameter name=\"maybe\">null</parameter>\n</invoke>\n<invoke name=\"f\">\n</invoke>\n"
       "</minimax:tool_call>",
       R"(()So f{"s": "7", "maybe": null} f{})"},
      {&kMuseFormat, " to=self<|message|>Hm<|eom|><|start|>assistant to=user<|message|>A <| b",
       "(Hm)A <| b"},
      {&kMuseFormat,
       " to=user<|message|>Wait.<|eom|><|start|>assistant to=f<|message|><atem:function_calls>\n"
       "<atem:invoke name=\"f\">\n<atem:parameter name=\"n\">1</atem:parameter>\n</atem:invoke>\n"
       "</atem:function_calls><|eom|><|start|>assistant to=f<|message|><atem:function_calls>\n"
       "<atem:invoke name=\"f\">\n</atem:invoke>\n</atem:function_calls>",
       R"(()Wait. f{"n": 1} f{})"},
      {&kMuseFormat, "<|message|>Hi", "()Hi", false},
      {&kLfm2Format,
       R"x(So<|tool_call_start|>[f(s="),é\"\ud83d\ude00", maybe=null, list=[{"a": true}]), f()]<|tool_call_end|>)x",
       R"x(()So f{"s": "),é\"😀", "maybe": null, "list": [{"a": true}]} f{})x"},
      {&kLfm2Format, R"(<|tool_call_start|>[f( s = 'a', list=(1, 2),)]<|tool_call_end|> Done)",
       R"(()Done f{"s": "a", "list": [1, 2]})", false},
      {&kOlmo3Format, "<function_calls>f(n=1)\nf()</function_calls>", R"(() f{"n": 1} f{})"},
      {&kOlmo3Format, "Use <function_calls> tags é", "()Use <function_calls> tags é", false},
      {&kGraniteFormat, "<|tool_call|>[" + call + ", " + call + "]", "()" + shown + shown},
      {&kPhi4Format, "So<|tool_call|>[" + call + "]<|/tool_call|>", "()So" + shown},
      {&kNemotronFormat, "<TOOLCALL>[" + call + "]</TOOLCALL>\n", "()" + shown},
      {&kDeepSeekV3Format,
       "So<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n" +
           arguments +
           "\n```<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n"
           "{\"n\":1}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
       "()So" + shown + R"( f{"n":1})"},
      {&kDeepSeekV31Format,
       "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>" + arguments +
           "<｜tool▁call▁end｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{}<｜tool▁call▁end｜>"
           "<｜tool▁calls▁end｜>",
       "()" + shown + " f{}"},
      {&kDeepSeekV31Format, "Use <｜tool▁calls▁begin｜> é", "()Use <｜tool▁calls▁begin｜> é",
       false},
      {&kDeepSeekV32Format,
       dsml("So\n\n<@function_calls>\n<@invoke name=\"f\">\n"
            "<@parameter name=\"s\" string=\"true\">\n\"é\" </p\n</@parameter>\n"
            "<@parameter name=\"maybe\" string=\"true\">null</@parameter>\n"
            "<@parameter name=\"list\" string=\"false\">[1]</@parameter>\n</@invoke>\n"
            "<@invoke name=\"f\">\n\n</@invoke>\n</@function_calls>"),
       R"(()So f{"s": "\n\"é\" </p\n", "maybe": "null", "list": [1]} f{})"},
      {&kDeepSeekV4Format,
       dsml("\n\n<@tool_calls>\n<@invoke name=\"f\">\n"
            "<@parameter name=\"maybe\" string=\"false\">null</@parameter>\n</@invoke>\n"
            "</@tool_calls>"),
       R"(() f{"maybe": null})"},
      {&kDeepSeekV4Format,
       dsml(R"(<@tool_calls><@invoke name="f"><@parameter name="n" string="true">7</@parameter>)"
            R"(<@parameter name="x" string="true">7</@parameter></@invoke></@tool_calls> Done)"),
       R"(()Done f{"n": 7, "x": "7"})", false},
      {&kDeepSeekV32Format, "A\n\n<b\n\n", "()A\n\n<b\n\n"},
      {&kKimiFormat,
       "So<|tool_calls_section_begin|>" + kimi_call("functions.f:0", arguments) +
           kimi_call("functions.f:12", "{}") + "<|tool_calls_section_end|>",
       "()So" + shown + " f{}"},
      {&kKimiFormat,
       "<|tool_calls_section_begin|>" + kimi_call("functions.a.b:2:3", "{}") +
           kimi_call("g7", "{}"),
       "() a.b:2{} g7{}", false},
      {&kMiniMaxM3Format,
       m3("So@<tool_call>\n@<invoke name=\"f\">@<s>7 \"é\" ]<] "
          "</s>@</s>@<n>7@</n>@<list>@<item>1@</item>"
          "@<item>@<a>true@</a>@<b>x@</b>@</item>@</list>@</invoke>\n@<invoke "
          "name=\"f\">@</invoke>\n"
          "@</tool_call>"),
       R"(()So f{"s": "7 \"é\" ]<] </s>", "n": 7, "list": [1, {"a": true, "b": "x"}]} f{})"},
      {&kMiniMaxM3Format,
       m3("@<tool_call>@<invoke name=\"f\">\n@<s>a@<b>c@</b>@</s>\n@<list>[1]@</list>@</tool_call> "
          "Done"),
       R"(()Done f{"s": "a<b>c</b>", "list": [1]})", false},
      {&kGlm4Format, "f\n" + arguments, "()" + shown},
      {&kGlm4Format, "for\nf\n{}", "()for\nf\n{}"}};
}

grammar::OutputSpec::Reasoning reasoning_in(const ToolFormat* format) {
  if (!format->has_headers()) return {"<think>", "</think>", false, {}};
  return {std::string(format->headers->reasoning), std::string(format->headers->next), false, {}};
}

// `next_size` gives each chunk's length in characters.
std::string parsed(const ToolFormat* format, std::string_view output,
                   const std::function<size_t()>& next_size) {
  const auto [start, end_of_reasoning, begun, budget] = reasoning_in(format);
  const ParseRules rules{
      start, end_of_reasoning, begun, format, {{"f", jinja::parse_variables(kSchema, "It")}}};
  OutputParser parser(rules);
  MessageDelta whole;
  while (!output.empty()) {
    size_t end = 0;
    for (size_t left = next_size(); left > 0 && end < output.size(); --left)
      end = utf8::next(output, end);
    MessageDelta piece;
    parser.push(output.substr(0, end), piece);
    output.remove_prefix(end);
    EXPECT_EQ(utf8::find_invalid(piece.text), std::string::npos);
    for (const ToolCallDelta& call : piece.calls)
      EXPECT_EQ(utf8::find_invalid(call.arguments), std::string::npos);
    whole.append(piece);
  }
  parser.finish(whole);
  std::string shown = "(" + whole.reasoning + ")" + whole.text;
  for (const ToolCallDelta& call : whole.calls) shown += " " + call.name.value() + call.arguments;
  return shown;
}

TEST(OutputParser, GivesTheSameResultHoweverTheTextIsSplit) {
  std::mt19937 random(1);
  for (const Case& each : cases()) {
    EXPECT_EQ(parsed(each.format, each.output, [] { return SIZE_MAX; }), each.shown);
    EXPECT_EQ(parsed(each.format, each.output, [] { return 1; }), each.shown);
    for (int round = 0; round < 30; ++round) {
      ASSERT_EQ(parsed(each.format, each.output, [&] { return random() % 12; }), each.shown);
    }
  }
}

TEST(OutputParser, DoesSoForMangledTextToo) {
  std::mt19937 random(2);
  for (const Case& each : cases()) {
    for (int round = 0; round < 40; ++round) {
      std::string text = each.output;
      text.erase(random() % text.size(), random() % 9);
      if (utf8::find_invalid(text) != std::string::npos) continue;
      ASSERT_EQ(parsed(each.format, text, [&] { return random() % 7; }),
                parsed(each.format, text, [] { return SIZE_MAX; }))
          << text;
    }
  }
}

TEST(OutputParser, TakesNoFormattedAnswerForACall) {
  for (const ToolFormat* format : {&kLlama3Format, &kQwenXmlFormat}) {
    const ParseRules rules{"<think>", "</think>", true, format, {{"f", jinja::Value(true)}}, false};
    const std::string answer = R"(  {"name": "f", "note": "<tool_call><function=f>"})";
    OutputParser parser(rules);
    MessageDelta out;
    parser.push("Hm</think>\n\n" + answer, out);
    EXPECT_EQ(out, (MessageDelta{"Hm", answer, {}}));
    OutputParser caller(rules);
    caller.push(format == &kLlama3Format ? R"(</think>{"name": "f", "parameters": {}})"
                                         : "</think><tool_call><function=f></function>",
                out);
    EXPECT_TRUE(caller.has_called());
  }
}

TEST(ToolGrammar, AllowsNoXmlValueThatWouldBeReadBackAsAnother) {
  using grammar::OutputSpec;
  OutputSpec spec;
  const jinja::Value schema = jinja::parse_variables(
      R"({"properties": {"a": {"anyOf": [{"enum": ["1", "x"]}, {"const": 2}, {"pattern": "^[0-4]$", "type": "string"}]}}})",
      "It");
  spec.tools = {&kQwenXmlFormat,
                OutputSpec::Calls::required,
                false,
                {{"f", schema, OutputSpec::Arguments::strict}}};
  testing::Language calls(spec);
  for (const std::string value : {"x", "2", "1", "0"}) {
    EXPECT_EQ(calls.has("<tool_call>\n<function=f>\n<parameter=a>\n" + value +
                        "\n</parameter>\n</function>\n</tool_call>"),
              value >= "2")
        << value;
  }
}

TEST(ToolGrammar, EnforcesASetInXmlAndInGemmasFormat) {
  using grammar::OutputSpec;
  const jinja::Value schema = jinja::parse_variables(
      R"({"properties": {"a": {"items": {"type": "string"}, "uniqueItems": true}}})", "It");
  constexpr const char* kXml =
      "<tool_call>\n<function=f>\n<parameter=a>\n[\"x\", "
      "\"{}\"]\n</parameter>\n</function>\n</tool_call>";
  constexpr const char* kGemma =
      R"(<|tool_call>call:f{{a:[<|"|>x<|"|>,<|"|>{}<|"|>]}}<tool_call|>)";
  for (const auto& [format, call] : {std::pair{&kQwenXmlFormat, kXml}, {&kGemmaFormat, kGemma}}) {
    OutputSpec spec;
    spec.tools = {
        format, OutputSpec::Calls::required, false, {{"f", schema, OutputSpec::Arguments::best}}};
    testing::Language calls(spec);
    for (const std::string_view second : {"x", "x<|", "y"}) {
      EXPECT_EQ(calls.has(fmt::format(fmt::runtime(call), second)), second != "x")
          << call << second;
    }
  }
}

TEST(OutputParser, KeepsAnXmlStringAStringWhateverElseTheSchemaHolds) {
  using grammar::OutputSpec;
  const std::string call =
      "<tool_call>\n<function=f>\n<parameter=s>\n42\n</parameter>\n</function>\n</tool_call>";
  for (
      const char* text :
      {R"({"properties": {"s": {"type": "string"}, "t": {"uniqueItems": true}}, "not": {"required": ["t"]}})",
       R"({"properties": {"s": {"type": "string", "pattern": "(4)\\1?"}}, "$dynamicRef": "#a"})",
       R"({"properties": {"s": {"type": "string", "$ref": "other.json"}}, "dependencies": {"t": ["s"]}})",
       R"({"patternProperties": {"^s": {"type": "string"}}})",
       R"({"oneOf": [{"properties": {"s": {"type": "string"}}, "required": ["s"]}, {"required": ["t"]}]})"}) {
    const jinja::Value schema = jinja::parse_variables(text, "It");
    OutputSpec spec;
    spec.tools = {&kQwenXmlFormat,
                  OutputSpec::Calls::required,
                  false,
                  {{"f", schema, OutputSpec::Arguments::best}}};
    EXPECT_TRUE(testing::Language(spec).has(call)) << text;
    const ParseRules rules{"", "", false, &kQwenXmlFormat, {{"f", schema}}};
    MessageDelta out;
    OutputParser(rules).push(call, out);
    EXPECT_EQ(out.calls, (std::vector<ToolCallDelta>{{0, "f", R"({"s": "42"})"}})) << text;
  }
}

TEST(ToolGrammar, AllowsPythonsOwnSpellingsWhereNoSchemaBinds) {
  using grammar::OutputSpec;
  const std::string call =
      "<|tool_call_start|>[f(s='it\\'s \"\\d\\xe9\n', list=[True, None, {'a': -1.5}])]"
      "<|tool_call_end|>";
  OutputSpec spec;
  spec.tools = {&kLfm2Format,
                OutputSpec::Calls::optional,
                true,
                {{"f", jinja::Value(true), OutputSpec::Arguments::any}}};
  EXPECT_TRUE(testing::Language(spec).has(call));
  EXPECT_EQ(parsed(&kLfm2Format, call, [] { return 1; }),
            R"(() f{"s": "it's \"\\dé\n", "list": [true, null, {"a": -1.5}]})");
}

TEST(ToolGrammar, AllowsOnlyCallsThatAreReadBackAsJsonOfTheSchema) {
  using grammar::OutputSpec;
  const jinja::Value schema = jinja::parse_variables(
      R"({"properties": {"s": {"type": "string", "maxLength": 6}, "n": {"type": "integer"},
          "list": {"items": {"type": "boolean"}}}, "required": ["s", "n"]})",
      "It");
  std::minstd_rand random(3);
  for (const ToolFormat* format : tool_formats()) {
    const auto [start, end, begun, budget] = reasoning_in(format);
    const ParseRules rules{start, end, false, format, {{"f", schema}}};
    OutputSpec spec;
    if (format->has_headers()) spec.reasoning = reasoning_in(format);
    spec.tools = {
        format, OutputSpec::Calls::required, true, {{"f", schema, OutputSpec::Arguments::strict}}};
    testing::Language language(spec);
    size_t calls = 0;
    for (int round = 0; round < 40; ++round) {
      const std::optional<std::string> text = language.draw(random, 600);
      if (!text) continue;
      OutputParser parser(rules);
      MessageDelta out;
      parser.push(*text, out);
      parser.finish(out);
      ASSERT_TRUE(parser.has_called() && out.text.empty()) << *text;
      calls += out.calls.size();
      for (const ToolCallDelta& call : out.calls) {
        const jinja::Value arguments = jinja::parse_variables(call.arguments, *text);
        ASSERT_TRUE(arguments.dict().find("s")->is(jinja::Value::Type::string)) << *text;
        ASSERT_TRUE(arguments.dict().find("n")->is(jinja::Value::Type::integer)) << *text;
      }
    }
    EXPECT_GT(calls, 5) << format->name;
  }
}

grammar::OutputSpec strict_call(const ToolFormat& format, const jinja::Value& schema) {
  using grammar::OutputSpec;
  OutputSpec spec;
  spec.tools = {
      &format, OutputSpec::Calls::required, false, {{"f", schema, OutputSpec::Arguments::strict}}};
  return spec;
}

TEST(OutputParser, TakesTheTypesOfNestedElementsFromTheSchema) {
  const jinja::Value schema = jinja::parse_variables(R"({
      "$defs": {"Step": {"anyOf": [
        {"properties": {"kind": {"const": "wait"}, "x": {"type": "integer"}}, "required": ["kind"]},
        {"properties": {"kind": {"const": "say"}, "x": {"type": "string"}}, "required": ["kind"]}]}},
      "properties": {
        "steps": {"type": "array", "items": {"$ref": "#/$defs/Step"}},
        "codes": {"type": "array", "items": {"type": "string"}, "maxItems": 2},
        "box": {"type": "object", "properties": {"item": {"type": ["integer", "null"]}}},
        "map": {"type": "object", "additionalProperties": {"type": ["string", "number"]}}}})",
                                                     "It");
  testing::Language calls(strict_call(kMiniMaxM3Format, schema));
  const ParseRules rules{"", "", false, &kMiniMaxM3Format, {{"f", schema}}};
  for (const auto& [arguments, json] :
       {std::pair{"@<steps>@<item>@<kind>say@</kind>@<x>1@</x>@</item>"
                  "@<item>@<kind>wait@</kind>@<x>1@</x>@</item>@</steps>",
                  R"({"steps": [{"kind": "say", "x": "1"}, {"kind": "wait", "x": 1}]})"},
        {"@<codes>@<item>1@</item>@<item>@</item>@</codes>", R"({"codes": ["1", ""]})"},
        {"@<codes>@</codes>@<box>@</box>", R"({"codes": [], "box": {}})"},
        {"@<box>@<item>null@</item>@</box>", R"({"box": {"item": null}})"},
        {"@<map>@<a b>1.5@</a b>@<c>true@</c>@</map>", R"({"map": {"a b": 1.5, "c": "true"}})"}}) {
    EXPECT_TRUE(calls.has(m3_call(arguments))) << arguments;
    MessageDelta out;
    OutputParser(rules).push(m3_call(arguments), out);
    EXPECT_EQ(out.calls, (std::vector<ToolCallDelta>{{0, "f", json}}));
  }
  for (const char* wrong :
       {"@<codes>[]@</codes>", "@<codes>@</box>", "@<box>@<item>x@</item>@</box>",
        "@<codes>@<item>@</item>@<item>@</item>@<item>@</item>@</codes>"}) {
    EXPECT_FALSE(calls.has(m3_call(wrong))) << wrong;
  }
}

TEST(OutputParser, GivesJsonForElementsOfAnyDepth) {
  std::string deep;
  for (const char* tag : {"@<a>", "@</a>"}) {
    for (int depth = 0; depth < 5000; ++depth) deep += tag;
  }
  const ParseRules rules{"", "", false, &kMiniMaxM3Format, {}};
  OutputParser parser(rules);
  MessageDelta out;
  parser.push(m3_call(deep), out);
  ASSERT_TRUE(parser.has_called());
  EXPECT_NE(jinja::parse_variables(out.calls.at(0).arguments, "It").dict().find("a"), nullptr);
}

TEST(ToolGrammar, RefusesAStrictSetWhoseItemsAreElements) {
  const jinja::Value schema = jinja::parse_variables(
      R"({"properties": {"a": {"type": "array", "uniqueItems": true}}})", "It");
  grammar::OutputSpec spec = strict_call(kMiniMaxM3Format, schema);
  EXPECT_THROW(testing::Language{spec}, grammar::ToolError);
  spec.tools->functions[0].arguments = grammar::OutputSpec::Arguments::best;
  EXPECT_THAT(testing::Language(spec).warnings(),
              ::testing::ElementsAre(::testing::HasSubstr("uniqueItems")));
}

TEST(ToolGrammar, HoldsDsmlsMarkOfAStringToTheSchema) {
  testing::Language calls(strict_call(kDeepSeekV4Format, jinja::parse_variables(kSchema, "It")));
  for (const std::string_view key : {"s", "n"}) {
    for (const bool is_string : {false, true}) {
      EXPECT_EQ(calls.has(dsml(fmt::format(
                    "<@tool_calls>\n<@invoke name=\"f\">\n<@parameter name=\"{}\" string=\"{}\">7"
                    "</@parameter>\n</@invoke>\n</@tool_calls>",
                    key, is_string))),
                is_string == (key == "s"));
    }
  }
}

TEST(OutputParser, EndsKimisReasoningAtItsCalls) {
  const std::string text = "<think>Hm <|tool_\n<|tool_calls_section_begin|>" +
                           kimi_call("functions.f:0", "{}") + "<|tool_calls_section_end|>";
  EXPECT_EQ(parsed(&kKimiFormat, text, [] { return 1; }), "(Hm <|tool_) f{}");
  grammar::OutputSpec spec = strict_call(kKimiFormat, jinja::Value(true));
  spec.reasoning = reasoning_in(&kKimiFormat);
  testing::Language calls(spec);
  EXPECT_TRUE(calls.has(text));
  EXPECT_FALSE(calls.has("<think><|tool_calls_section_begin|>" + text.substr(7)));
}

TEST(OutputParser, DropsTheEndOfReasoningThatMiniMaxM3Skipped) {
  const ParseRules rules{"<mm:think>", "</mm:think>", false, nullptr, {}};
  grammar::OutputSpec spec = testing::spec_of_schema(R"({"type": "integer"})");
  spec.reasoning = {rules.reasoning_start, rules.reasoning_end, false, {}};
  testing::Language answers(spec);
  for (const auto& [text, reasoning] :
       {std::pair{"</mm:think>7", ""}, {"<mm:think>Hm</mm:think>7", "Hm"}, {"7", ""}}) {
    MessageDelta out;
    OutputParser(rules).push(text, out);
    EXPECT_EQ(out, (MessageDelta{reasoning, "7", {}}));
    EXPECT_TRUE(answers.has(text)) << text;
  }
}

TEST(OutputParser, StreamsArgumentsBeforeTheyEnd) {
  const ParseRules rules{
      "", "", false, &kQwenXmlFormat, {{"f", jinja::parse_variables(kSchema, "It")}}};
  OutputParser parser(rules);
  MessageDelta out;
  parser.push("<tool_call>\n<function=f>\n<parameter=s>\nlong\n</par", out);
  EXPECT_EQ(out.calls, (std::vector<ToolCallDelta>{{0, "f", R"({"s": "long)"}}));
  EXPECT_FALSE(parser.has_called());
}

TEST(ToolGrammar, AllowsWhatTemplatesWriteAndUnderNoneNoCall) {
  using grammar::OutputSpec;
  for (const Case& each : cases()) {
    for (const auto arguments : {OutputSpec::Arguments::any, OutputSpec::Arguments::strict}) {
      OutputSpec spec;
      if (each.format->has_headers()) spec.reasoning = reasoning_in(each.format);
      spec.tools = {each.format,
                    OutputSpec::Calls::optional,
                    true,
                    {{"f", jinja::parse_variables(kSchema, "It"), arguments}}};
      EXPECT_EQ(testing::Language(spec).has(each.output), each.is_usual) << each.output;
      if (!each.is_usual) continue;
      const bool calls = each.shown.find(" f{") != std::string::npos;
      spec.tools->calls = OutputSpec::Calls::none;
      EXPECT_EQ(testing::Language(spec).has(each.output), !calls) << each.output;
      spec.tools->calls = OutputSpec::Calls::required;
      EXPECT_EQ(testing::Language(spec).has(each.output), each.shown.starts_with("() f{"))
          << each.output;
    }
  }
}

}  // namespace
}  // namespace tandem
