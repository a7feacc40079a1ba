// Grammars in GBNF and Lark.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "support/grammars.h"
#include "text/tool_formats/tool_format.h"

namespace tandem {
namespace {

using ::testing::HasSubstr;
using testing::Language;
using testing::spec_of_rules;

// A random grammar over "a" and "b", and its short texts, which are found without a parser.
class RandomRules {
 public:
  static constexpr int kRules = 3;
  static constexpr size_t kLongest = 5;
  using Texts = std::set<std::string>;

  explicit RandomRules(uint32_t seed) {
    for (auto before = texts_;; before = texts_) {
      random_.seed(seed);
      source.clear();
      for (int rule = 0; rule < kRules; ++rule) {
        source += name_of(rule) + " ::= ";
        texts_[rule] = expression(3);
        source += "\n";
      }
      if (texts_ == before) break;
    }
  }

  [[nodiscard]] const Texts& texts() const { return texts_[0]; }

  std::string source;

 private:
  static std::string name_of(int rule) { return rule == 0 ? "root" : "r-" + std::to_string(rule); }

  static Texts joined(const Texts& firsts, const Texts& seconds) {
    Texts texts;
    for (const std::string& first : firsts) {
      for (const std::string& second : seconds) {
        if (first.size() + second.size() <= kLongest) texts.insert(first + second);
      }
    }
    return texts;
  }

  Texts expression(int depth) {
    const auto kind = random_() % (depth == 0 ? 2 : 6);
    if (kind == 0) {
      const std::string text = std::array{"", "a", "b", "ab"}[random_() % 4];
      source += '"' + text + '"';
      return {text};
    }
    if (kind == 1) {
      const auto rule = static_cast<int>(random_() % kRules);
      source += name_of(rule);
      return texts_[rule];
    }
    source += "(";
    Texts first = expression(depth - 1);
    if (kind == 2) return repeated(first);
    source += kind == 3 ? " " : " | ";
    Texts second = expression(depth - 1);
    source += ")";
    if (kind == 3) return joined(first, second);
    first.merge(second);
    return first;
  }

  Texts repeated(const Texts& part) {
    constexpr std::tuple<const char*, int, int> kRepeats[]{
        {")*", 0, 9}, {")+", 1, 9}, {")?", 0, 1}, {"){2,3}", 2, 3}};
    const auto [mark, fewest, most] = kRepeats[random_() % 4];
    source += mark;
    Texts all;
    Texts run{""};
    for (int count = 0; count <= most; ++count, run = joined(run, part)) {
      if (count >= fewest) all.insert(run.begin(), run.end());
    }
    return all;
  }

  std::mt19937 random_{0};  // NOLINT(bugprone-random-generator-seed)
  std::array<Texts, kRules> texts_;
};

std::string fault_of_rules(std::string_view source) {
  try {
    const Language language(spec_of_rules(source));
    return "";
  } catch (const RequestError& error) {
    return error.what();
  }
}

TEST(Rules, RandomGrammarsHaveExactlyTheirTexts) {
  int compared = 0;
  for (uint32_t seed = 0; seed < 400; ++seed) {
    const RandomRules rules(seed);
    if (const std::string fault = fault_of_rules(rules.source); !fault.empty()) {
      EXPECT_THAT(fault,
                  HasSubstr(fault.find("starts with") == std::string::npos && rules.texts().empty()
                                ? "no text"
                                : "starts with"))
          << rules.source;
      continue;
    }
    Language language(spec_of_rules(rules.source));
    for (unsigned bits = 1; bits < 2U << RandomRules::kLongest; ++bits) {
      std::string text;
      for (unsigned rest = bits; rest > 1; rest /= 2) text += "ab"[rest % 2];
      ASSERT_EQ(language.has(text), rules.texts().contains(text)) << rules.source << text;
    }
    ++compared;
  }
  EXPECT_GT(compared, 150);
}

TEST(Rules, GbnfHasClassesEscapesAndLinesOfItsOwn) {
  Language language(
      spec_of_rules("# One.\r\nroot ::=\r\n  [^\\]a-c\\n-] \"\\x41\\u00e9\" # Two.\r\n  | "
                    "item{2,}\r\nitem ::= . \"#\""));
  for (const char* text : {"dAé", "éAé", "\n#€#"}) EXPECT_TRUE(language.has(text)) << text;
  for (const char* text : {"]Aé", "-Aé", "bAé", "x#", ""}) EXPECT_FALSE(language.has(text)) << text;
}

TEST(Rules, LarkIgnoresTextOnlyBetweenTerminals) {
  Language language(spec_of_rules(R"lark(
!start.2: pair ["," pair]
pair: KEY ":" SIGNED_INT
KEY: "a".."c" /\/x/i
%import common (SIGNED_INT, WS)
%ignore WS
)lark"));
  for (const char* text : {"a/x:1", " b/X : -1 ,\nc/x:2 "}) EXPECT_TRUE(language.has(text)) << text;
  for (const char* text : {"a /x:1", "a/x:- 1", "d/x:1", "a/x:1,"})
    EXPECT_FALSE(language.has(text)) << text;
}

TEST(Rules, AFaultIsNamed) {
  const std::pair<std::string, const char*> cases[]{
      {"a ::= \"a\"", "no rule 'root'"},
      {"root ::= \"a\"\nroot ::= \"b\"", "second rule"},
      {"root ::= \"a", "ends too early"},
      {"root ::=\n [z-a]", "line 2 has a range"},
      {R"(root ::= "\ud800")", "no character"},
      {"root ::= <think>", "names a token"},
      {"root ::= a | \"x\"\na ::= root \"y\"", "starts with"},
      {"root ::= " + std::string(9999, '('), "nests more than 64"},
      {"root ::= root" + std::string(9999, '?'), "nests more than 64"},
      {"root ::= (a{9999}){9999}\na ::= \"a\"", "too large"},
      {"start: /(a/", "in /(a/"},
      {"start: %json {}", "line 1"},
      {"%import common.NOTHING", "'NOTHING'"}};
  for (const auto& [source, words] : cases) EXPECT_THAT(fault_of_rules(source), HasSubstr(words));
}

TEST(Rules, EveryFormatOfCallsSpellsACustomToolsInputItsOwnWay) {
  using grammar::OutputSpec;
  const jinja::Value schema =
      testing::spec_of_schema(R"({"properties": {"input": {"type": "string"}},
      "required": ["input"], "additionalProperties": false})")
          .rule;
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const ToolFormat* format : tool_formats()) {
    OutputSpec spec;
    spec.tools = {format,
                  OutputSpec::Calls::required,
                  false,
                  {{"f", schema, OutputSpec::Arguments::strict, R"(start: "Q\"" "Z"+)"}}};
    Language language(OutputSpec::from_json(spec.to_json()));
    const std::string call = language.draw(random, 2000).value_or("");
    EXPECT_THAT(call, ::testing::ContainsRegex(R"(Q\\?"Z)")) << format->name;
  }
}

}  // namespace
}  // namespace tandem
