// tests/e2e/api/test_structured.py holds whole schemas to the jsonschema package.

#include <gmock/gmock.h>

#include <random>
#include <regex>
#include <set>

#include "support/errors.h"
#include "support/grammars.h"
#include "text/grammar/json/json_types.h"
#include "text/grammar/matcher.h"
#include "text/grammar/pattern.h"
#include "text/tiny_tokenizer.h"
#include "text/tool_formats/tool_format.h"

namespace tandem::grammar {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::Language;
using ::testing::SizeIs;
using testing::spec_of_pattern;
using testing::spec_of_schema;
using ::testing::UnorderedElementsAre;

// Every text of up to this many of the letters.
std::vector<std::string> texts_of(std::string_view letters, size_t longest) {
  std::vector<std::string> texts{""};
  for (size_t index = 0; texts[index].size() < longest; ++index) {
    for (const char letter : letters) texts.push_back(texts[index] + letter);
  }
  return texts;
}

std::string refusal_of(const OutputSpec& spec) {
  return testing::error_of<RequestError>([&] { return OutputGrammar(spec); });
}

// The results of `make` for 0 to `count` - 1, with commas between.
template <class Make>
std::string list_of(int count, Make make) {
  std::string list;
  for (int index = 0; index < count; ++index) list += (index > 0 ? "," : "") + make(index);
  return list;
}

TEST(Pattern, MatchesWhatTheStandardLibraryDoes) {
  for (const char* pattern :
       {"a(b|c1)*", "[^a]{2,3}", "(a?b){2}|1+", "^a|b$", R"(\d\D?\w+?)", "(?!.*aa)(?=.*1)[a-c1]+",
        "a(?=b|$).?", "(^a)?b", "(?:a|)(b*)*c", R"([\d.-]{2,})", "^(?!^[ab]*$).{0,3}$", ".*a.{1,2}",
        "a.{0,3}1|a.{0,2}b", "(a[ab]{0,3}c?){1,3}1", "(?!.*a.{0,2}$).*"}) {
    const std::regex expected(pattern);
    Language whole(spec_of_pattern(pattern));
    Language anywhere(spec_of_schema(fmt::format(
        R"({{"pattern": "{}"}})", std::regex_replace(pattern, std::regex(R"(\\)"), R"(\\)"))));
    for (const std::string& text : texts_of("abc1.", 4)) {
      ASSERT_EQ(whole.has(text), std::regex_match(text, expected)) << pattern << " " << text;
      ASSERT_EQ(anywhere.has('"' + text + '"'), std::regex_search(text, expected))
          << pattern << " " << text;
    }
  }
}

TEST(Pattern, CountsCharactersAndTakesOnlyValidUtf8) {
  Language two(spec_of_pattern(R"([^é]\p{Lu})"));
  for (const char* text : {"aZ", "\u07FFÉ", "\uFFFFΩ", "\U0010FFFFA"})
    EXPECT_TRUE(two.has(text)) << text;
  for (const char* text : {"éZ", "aé", "\xC3Z", "\xED\xA0\x80Z", "\xC0\x80Z"})
    EXPECT_FALSE(two.has(text)) << text;
  EXPECT_FALSE(Language(spec_of_pattern(R"(\W)")).has("é"));  // Python counts it a letter.
}

TEST(Pattern, ThatNestsCountsIsRefusedForItsSize) {
  EXPECT_THAT(refusal_of(spec_of_pattern("(?:(?:(?!x)a?){250}){250}")), HasSubstr("too large"));
}

TEST(Pattern, MayStartABoundedRunAtManyPlaces) {
  Language file(spec_of_schema(R"({"pattern": "^.*\\..{1,20}$"})"));
  EXPECT_TRUE(file.has("\"a.b." + std::string(20, 'c') + '"'));
  EXPECT_FALSE(file.has("\"a.b." + std::string(21, 'c') + '"'));
  Language year(spec_of_schema(R"({"pattern": "[A-Z].{0,30}\\d{4}"})"));
  EXPECT_TRUE(year.has("\"AbC" + std::string(30, 'd') + "2024e\""));
  EXPECT_FALSE(year.has("\"AbC" + std::string(31, 'd') + "2024e\""));
}

TEST(Terms, OfAnyDepthAreDerived) {
  Budget budget;
  Terms terms(budget);
  Term deep = terms.literal("a");
  for (int count = 0; count < 100'000; ++count) deep = terms.then(deep, Terms::kAnyText);
  EXPECT_TRUE(terms.has(deep, "a"));
  EXPECT_FALSE(terms.has(deep, "b"));

  std::string optional;
  for (int count = 0; count < 4000; ++count) optional += "a?";
  const Term chain = read_pattern(optional + "b", Match::whole_text, terms);
  EXPECT_TRUE(terms.has(chain, "b"));
  EXPECT_FALSE(terms.has(chain, "c"));
  EXPECT_TRUE(
      Language(spec_of_schema(fmt::format(R"({{"pattern": "{}"}})", optional))).has(R"("a")"));
}

TEST(Numbers, AreAcceptedExactlyWithinTheirBounds) {
  const std::regex plain(R"(-?(0|[1-9]\d*)(\.\d+)?)");
  std::vector<std::string> numbers = texts_of("-.0159", 5);
  std::erase_if(numbers, [&](const std::string& text) {
    return !std::regex_match(text, plain) || (text.starts_with('-') && std::stod(text) == 0);
  });
  for (const auto& [low, high] :
       {std::pair{-15.0, 9.5}, {0.0, 1.0}, {0.05, 150.0}, {-100.1, -0.9}}) {
    Language closed(spec_of_schema(fmt::format(R"({{"minimum": {}, "maximum": {}}})", low, high)));
    Language open(spec_of_schema(
        fmt::format(R"({{"exclusiveMinimum": {}, "exclusiveMaximum": {}}})", low, high)));
    Language fives(spec_of_schema(
        fmt::format(R"({{"type": "integer", "maximum": {}, "multipleOf": 5}})", high)));
    for (const std::string& text : numbers) {
      const double value = std::stod(text);
      ASSERT_EQ(closed.has(text), low <= value && value <= high) << text;
      ASSERT_EQ(open.has(text), low < value && value < high) << text;
      ASSERT_EQ(fives.has(text),
                text.find('.') == std::string::npos && value <= high && std::stoi(text) % 5 == 0)
          << text;
    }
  }
  // It would be read back as 1.
  EXPECT_FALSE(Language(spec_of_schema(R"({"exclusiveMaximum": 1})")).has("0.99999999999999999"));
}

TEST(Schema, BoundsWhiteSpaceAndKeepsDeclaredKeysFromRepeating) {
  Language json(
      spec_of_schema(R"({"properties": {"a": {"type": "null"}}, "additionalProperties": true})"));
  EXPECT_TRUE(json.has("{\n  \"a\": null,\n  \"ab\": [1, {}]\n}"));
  for (const char* text :
       {"{\n\n\"a\":null}", "{  \"a\":null}", R"({"a":null,"a":1})", R"({"\u0061":1})", "{} "}) {
    EXPECT_FALSE(json.has(text)) << text;
  }
}

TEST(Schema, NamesWhatItCannotEnforceAndItsPlace) {
  for (const auto& [schema, message] : std::vector<std::pair<std::string, std::string>>{
           {R"({"properties": {"a": {"items": {"pattern": "(a)\\1"}}}})",
            "'pattern' at #/properties/a/items cannot"},
           {R"({"items": {"type": "boolean"}, "uniqueItems": true, "minItems": 3})",
            "'uniqueItems' at # needs 3 different entries, and only 2"},
           {R"({"items": {"type": "number", "minimum": 0, "maximum": 1, "multipleOf": 0.5},
                "uniqueItems": true, "minItems": 4})",
            "needs 4 different entries, and only 3"},
           {R"({"items": {"anyOf": [{"enum": ["a", "b"]}, {"const": "a"}]}, "uniqueItems": true,
                "minItems": 3})",
            "needs 3 different entries, and only 2"},
           {R"({"anyOf": [{"$dynamicRef": "#a"}]})", "'$dynamicRef' at #/anyOf/0 cannot"},
           {R"({"oneOf": [{"type": "null"}, {"const": null}]})", "'oneOf' at # leaves no value"},
           {R"({"$ref": "https://example.com/schema"})", "'$ref' at # leads nowhere"},
           {R"({"anyOf": [{"$ref": "#"}]})", "refers to itself"},
           {R"({"type": "text"})", "'type' at # must name"},
           {R"({"type": "integer", "minimum": 3, "maximum": 2})", "'maximum' at # leaves no value"},
           {R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})",
            "'required' at # leaves no value"},
           {R"({"type": "string", "pattern": "a.{30}$"})", "'pattern' at # is too large"}}) {
    EXPECT_THAT(
        testing::error_of<RequestError>([&] { return OutputGrammar(spec_of_schema(schema)); }),
        HasSubstr(message));
  }
}

TEST(Schema, ThatIsNotStrictLosesOnlyTheKeywordsAtFault) {
  OutputSpec spec = spec_of_schema(R"({"required": ["a", "b", "c", "d", "e"], "properties": {
      "a": {"type": "string", "pattern": "(a)\\1", "maxLength": 1},
      "b": {"type": "integer", "minimum": 3, "maximum": 2},
      "c": {"oneOf": [{"type": "null"}, {"const": null}]},
      "d": {"$ref": "other.json", "type": "boolean"},
      "e": {"type": "str", "enum": ["x"]}}})");
  spec.is_strict = false;
  Language json(OutputSpec::from_json(spec.to_json()));
  EXPECT_THAT(json.warnings(), UnorderedElementsAre(HasSubstr("'pattern' at #/properties/a"),
                                                    HasSubstr("'maximum' at #/properties/b"),
                                                    HasSubstr("'oneOf' at #/properties/c"),
                                                    HasSubstr("'$ref' at #/properties/d"),
                                                    HasSubstr("'type' at #/properties/e")));
  EXPECT_TRUE(json.has(R"({"a": "z", "b": 9, "c": null, "d": true, "e": "x"})"));
  for (const char* text : {R"({"a": "zz", "b": 9, "c": null, "d": true, "e": "x"})",
                           R"({"a": "z", "b": 1, "c": null, "d": true, "e": "x"})",
                           R"({"a": "z", "b": 9, "c": 0, "d": true, "e": "x"})",
                           R"({"a": "z", "b": 9, "c": null, "d": 1, "e": "x"})",
                           R"({"a": "z", "b": 9, "c": null, "d": true, "e": "y"})"}) {
    EXPECT_FALSE(json.has(text)) << text;
  }
}

TEST(Schema, RefusesALongChainOfReferencesInWhateverOrderItIsRead) {
  std::string links = "{}";
  for (int index = 0; index < 100; ++index)
    links += fmt::format(R"(, {{"$ref": "#/anyOf/{}"}})", index);
  const OutputSpec spec = spec_of_schema(fmt::format(R"({{"anyOf": [{}]}})", links));
  EXPECT_THAT(testing::error_of<RequestError>([&] { return OutputGrammar(spec); }),
              HasSubstr("refers to itself, or too deeply"));
}

TEST(Schema, CountsToMillionsWithAFewStates) {
  const OutputSpec spec = spec_of_schema(R"({"type": "array", "minItems": 2000000,
      "items": {"type": "string", "minLength": 1000000, "maxLength": 9007199254740991}})");
  EXPECT_LT(OutputGrammar(spec).grammar.states.size(), 500);
}

TEST(Schema, FindsDuplicatesHoweverTheyAreSpelled) {
  Language set(spec_of_schema(R"({"type": "array", "uniqueItems": true})"));
  for (const char* text : {R"(["a", "\u0061"])", R"(["😀", "\ud83d\ude00"])", "[10, 1.0e1]",
                           "[0.1, 0.10000000000000000001]", R"([{"a": 2}, {"a": 1, "a": 2}])"}) {
    EXPECT_FALSE(set.has(text)) << text;
  }
  EXPECT_TRUE(set.has(R"(["a,", "a\",", "\u0062", "]", 10, 1.0e2])"));
  EXPECT_FALSE(Language(spec_of_schema(R"({"minProperties": 2})")).has(R"({"a": 1, "a": 2})"));
}

TEST(Schema, TellsNestedTaggedUnionsApart) {
  Language json(
      spec_of_schema(R"({"type": "object", "oneOf": [{"properties": {"k": {"const": "b"}}},
      {"oneOf": [{"properties": {"k": {"const": "a"}, "c": {"const": 1}}},
                 {"properties": {"k": {"const": "a"}, "c": {"const": 2}}}]}]})"));
  EXPECT_TRUE(json.has(R"({"k": "a", "c": 2})"));
  for (const char* text : {"{}", R"({"k": "a"})", R"({"c": 1})"})
    EXPECT_FALSE(json.has(text)) << text;
}

TEST(Schema, WritesAsManyDifferentNumbersAsItMust) {
  for (const auto& [items, count] : std::vector<std::pair<std::string, int>>{
           {R"({"type": "integer"})", 4},
           {R"({"type": "number"})", 10},
           {R"({"enum": [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]})", 10},
           {R"({"items": {"enum": [1, 2, 3]}, "uniqueItems": true, "minItems": 3})", 6},
           {R"({"type": "integer", "minimum": 0, "maximum": 299})", 300}}) {
    Language set(spec_of_schema(
        fmt::format(R"({{"items": {0}, "uniqueItems": true, "minItems": {1}, "maxItems": {1}}})",
                    items, count)));
    std::minstd_rand random(1);
    const jinja::Value list =
        jinja::JsonReader("It").read(set.draw(random, 100'000).value()).value();
    std::set<std::string> different;
    for (const jinja::Value& item : list.items()) different.insert(canonical_json(item));
    EXPECT_EQ(different.size(), count) << items;
  }
}

TEST(Schema, PaysForEachDifferentStepOfEachListedNumber) {
  const auto with_steps = [](auto step) {
    return spec_of_schema(fmt::format(
        R"({{"allOf": [{}], "enum": [{}]}})",
        list_of(1000, [&](int n) { return fmt::format(R"({{"multipleOf": {}}})", step(n)); }),
        list_of(10'000, [](int n) { return std::to_string(n % 2 == 0 ? 0 : n); })));
  };
  Language threes(with_steps([](int) { return 3; }));
  EXPECT_TRUE(threes.has("9999"));
  EXPECT_FALSE(threes.has("9997"));
  EXPECT_THAT(refusal_of(with_steps([](int n) { return n + 1; })), HasSubstr("too large"));
}

TEST(Schema, FindsAnIdAmongThousandsOrPaysForTheSearch) {
  const auto with_ids = [](std::string_view file) {
    const auto definition = [&](int n) {
      return fmt::format(R"("{0}": {{"$id": "x/{0}{1}", "const": {0}}})", n, file);
    };
    return spec_of_schema(fmt::format(
        R"({{"$defs": {{{}}}, "anyOf": [{}]}})", list_of(4000, definition),
        list_of(4000, [&](int) { return fmt::format(R"({{"$ref": "999{}"}})", file); })));
  };
  Language json(with_ids(".json"));
  EXPECT_TRUE(json.has("999"));
  EXPECT_FALSE(json.has("1999"));
  EXPECT_THAT(refusal_of(with_ids("/same.json")), HasSubstr("too large"));
}

TEST(Schema, ThatIsNotStrictNamesAPatternThatIsTooLargeToRead) {
  OutputSpec spec = spec_of_schema(R"({"properties": {"n": {"type": "integer"}, "a": {"pattern":
      "(?:(?:(?:(?!x)a?){250}){250}){250}"}}})");
  spec.is_strict = false;
  Language json(spec);
  EXPECT_THAT(json.warnings(), ElementsAre(HasSubstr("'pattern' at #/properties/a is too large")));
  EXPECT_FALSE(json.has(R"({"n": "1"})"));
}

TEST(Schema, WithCostlyKeywordsLosesOnlyThoseAndLeavesOtherToolsAlone) {
  const auto tool = [](const char* name, const std::string& properties) {
    const std::string schema = fmt::format(
        R"({{"properties": {{"n": {{"type": "string", "pattern": "^x$"}}{}}}, "required": ["n"]}})",
        properties);
    return OutputSpec::Function{name, spec_of_schema(schema).rule, OutputSpec::Arguments::best};
  };
  const std::string costly = list_of(6, [](int n) {
    return fmt::format(R"("p{}": {{"type": "string", "pattern": "^.+@.{{{}}}$"}})", n, 20 + n);
  });
  OutputSpec spec;
  spec.tools = {&kMistralNamedFormat,
                OutputSpec::Calls::required,
                false,
                {tool("f", "," + costly), tool("g", "")}};
  Language calls(spec);
  EXPECT_THAT(calls.warnings(), SizeIs(6));
  EXPECT_THAT(calls.warnings(), Each(HasSubstr("'f': 'pattern' at #/properties/p")));
  EXPECT_TRUE(calls.has(R"([TOOL_CALLS]f[ARGS]{"n": "x", "p5": ""})"));
  EXPECT_TRUE(calls.has(R"([TOOL_CALLS]g[ARGS]{"n": "x"})"));
  for (const char* text :
       {R"([TOOL_CALLS]f[ARGS]{"n": "x", "p5": 1})", R"([TOOL_CALLS]f[ARGS]{"n": "y"})",
        R"([TOOL_CALLS]g[ARGS]{"n": "y"})"}) {
    EXPECT_FALSE(calls.has(text)) << text;
  }
}

TEST(Schema, ThatRunsOutOfAttemptsLosesKindsOfKeywordAndKeepsItsOutline) {
  for (const auto& [contradiction, keeps_bounds] :
       {std::pair{R"("pattern": "^a$", "minLength": 2)", true},
        {R"("maxLength": 1, "minLength": 2)", false}}) {
    const std::string_view keywords = contradiction;
    OutputSpec spec = spec_of_schema(fmt::format(
        R"({{"properties": {{{}, "n": {{"type": "integer", "maximum": 5}}}}, "required": [{}]}})",
        list_of(
            40,
            [&](int n) { return fmt::format(R"("{}": {{"type": "string", {}}})", n, keywords); }),
        list_of(40, [](int n) { return fmt::format(R"("{}")", n); })));
    spec.is_strict = false;
    Language json(spec);
    const std::string start =
        "{" + list_of(40, [](int n) { return fmt::format(R"("{}": "bb")", n); });
    EXPECT_THAT(json.warnings(), Contains(HasSubstr("at #/properties/39 is left out")));
    EXPECT_TRUE(json.has(start + R"(, "n": 5})"));
    EXPECT_EQ(json.has(start + R"(, "n": 6})"), !keeps_bounds);
    EXPECT_FALSE(json.has(start + R"(, "n": "5"})"));
    EXPECT_FALSE(json.has("{}"));
  }
}

TEST(Schema, CountsTheItemsThatItContains) {
  Language json(
      spec_of_schema(R"({"contains": {"const": 1}, "maxContains": 100000, "minItems": 3})"));
  const std::string most = list_of(100'000, [](int) { return std::string("1"); });
  EXPECT_TRUE(json.has("[2," + most + ",2]"));
  EXPECT_FALSE(json.has("[2," + most + ",1]"));
  EXPECT_FALSE(json.has("[2,2,2]"));
  EXPECT_FALSE(json.has("[1,2]"));
  EXPECT_THAT(refusal_of(spec_of_schema(R"({"type": "array", "items": {"const": 1}, "contains": {},
      "maxContains": 2, "minItems": 5})")),
              HasSubstr("leaves no value"));
}

TEST(Schema, CountsHundredsOfPropertiesAndKeepsRoomForTheRequired) {
  Language json(spec_of_schema(fmt::format(
      R"({{"properties": {{{}}}, "maxProperties": 200, "required": ["399"], "additionalProperties": true}})",
      list_of(400, [](int n) { return fmt::format(R"("{}": {{}})", n); }))));
  const auto first = [](int count) {
    return "{" + list_of(count, [](int n) { return fmt::format(R"("{}": 1)", n); });
  };
  EXPECT_TRUE(json.has(first(199) + R"(,"399": 1})"));
  EXPECT_TRUE(json.has(first(198) + R"(,"399": 1,"x": 1})"));
  EXPECT_FALSE(json.has(first(199) + R"(,"399": 1,"x": 1})"));
  EXPECT_EQ(json.recognizer.after(json.recognizer.start(Grammar::kRoot), first(200)),
            Recognizer::kDead);
}

TEST(Schema, MovesPropertiesUpToThoseThatNeedThemOnlyIfItMust) {
  const auto with_pairs = [](int count) {
    return spec_of_schema(fmt::format(
        R"({{"properties": {{{}}}, "dependentRequired": {{{}}}}})",
        list_of(32, [](int n) { return fmt::format(R"("{}": {{}})", n); }),
        list_of(count, [](int n) { return fmt::format(R"("{}": ["{}"])", n, n + 16); })));
  };
  Language many(with_pairs(16));
  EXPECT_TRUE(many.has(R"({"0": 1, "16": 1, "15": 1, "31": 1})"));
  EXPECT_FALSE(many.has(R"({"0": 1, "16": 1, "15": 1})"));
  EXPECT_TRUE(Language(with_pairs(8)).has(R"({"0": 1, "1": 1, "16": 1, "17": 1})"));
}

TEST(Recognizer, AlternativesThatStartAlikeDoNotMultiplyWithDepth) {
  Language json(spec_of_schema(R"({"anyOf": [{"type": "null"},
      {"items": {"$ref": "#"}, "maxItems": 1}, {"items": {"$ref": "#"}, "minItems": 1}]})"));
  Recognizer& recognizer = json.recognizer;
  Recognizer::State state =
      recognizer.after(recognizer.start(Grammar::kRoot), std::string(200, '['));
  EXPECT_LT(recognizer.bytes(), 1 << 20);
  state = recognizer.after(recognizer.keep_only(state), "null" + std::string(199, ']'));
  EXPECT_FALSE(recognizer.traits(state).accepts);
  EXPECT_TRUE(recognizer.traits(recognizer.after(state, "]")).accepts);
}

class Matching : public ::testing::Test {
 protected:
  static constexpr TokenId kFirstWord = 263;

  static std::shared_ptr<const Tokenizer> wordy_tokenizer() {
    TokenizerParts parts = testing::tiny_parts();
    for (TokenId id = kFirstWord; const char* word : {"name", "nam", "\":", "\"}", "{\"", "é\"",
                                                      "</think>", "1,1", "\",\"", "1]"}) {
      parts.added.add({.id = id++, .text = word, .special = word[0] == '<'});
    }
    return testing::tiny_tokenizer(std::move(parts));
  }

  Matcher matcher(const OutputSpec& spec) {
    return {cache.compile(spec, *tokenizer), {testing::kEos}};
  }

  [[nodiscard]] std::vector<TokenId> masked(Matcher& matcher) const {
    std::vector<float> out(tokenizer->size());
    matcher.copy_allowed(std::vector<float>(out.size(), 1), out);
    std::vector<TokenId> ids;
    for (TokenId id = 0; id < std::ssize(out); ++id) {
      EXPECT_EQ(out[id] == 1, matcher.allows(id)) << id;
      if (out[id] == 1) ids.push_back(id);
    }
    return ids;
  }

  // Takes a random allowed token until the matcher finishes.
  std::string random_text(const OutputSpec& spec, std::mt19937& random) {
    Matcher walk = matcher(spec);
    std::string text;
    while (!walk.finished()) {
      const std::vector<TokenId> ids = masked(walk);
      if (ids.empty()) {
        ADD_FAILURE() << "no token can follow " << text;
        break;
      }
      const TokenId id = ids[random() % ids.size()];
      text += tokenizer->token_bytes(id);
      walk.accept(id);
    }
    return text;
  }

  std::shared_ptr<const Tokenizer> tokenizer = wordy_tokenizer();
  ConstraintCache cache;
  OutputSpec named = spec_of_schema(
      R"({"properties": {"name": {"maxLength": 3, "type": "string"}}, "required": ["name"]})");
};

TEST_F(Matching, AnyWayThroughTheMasksEndsInAValidText) {
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    const std::string text = random_text(named, random);
    EXPECT_LE(jinja::parse_variables(text, "It").dict().find("name")->length(), 3) << text;
  }
}

TEST_F(Matching, NoWayThroughTheMasksRepeatsAnItemOrRunsOutOfThem) {
  const OutputSpec set = spec_of_schema(
      R"({"items": {"enum": ["name", "nam", 1, 11]}, "uniqueItems": true, "minItems": 4})");
  std::mt19937 random(1);
  for (int round = 0; round < 10; ++round) {
    const std::string text = random_text(set, random);
    const jinja::Value list = jinja::JsonReader("It").read(text).value();
    std::vector<std::string> items;
    for (const jinja::Value& item : list.items()) items.push_back(canonical_json(item));
    EXPECT_THAT(items, UnorderedElementsAre(R"("name")", R"("nam")", "1", "11"));
  }
}

TEST_F(Matching, OffersForcedTextInTheLongestTokens) {
  Matcher walk = matcher(named);
  walk.accept(kFirstWord + 4);
  EXPECT_THAT(walk.forced_tokens(8), ElementsAre(kFirstWord, kFirstWord + 2));
  EXPECT_EQ(walk.count_allowed(std::array{kFirstWord + 1, TokenId{'e'}, TokenId{'x'}}), 2);
}

TEST_F(Matching, AllowsAnEndTokenOnlyWhereTheTextMayEndAndASpaceOnlyWhereItIsDropped) {
  OutputSpec spec = spec_of_pattern("ab?");
  spec.drops_first_space = true;
  Matcher walk = matcher(spec);
  EXPECT_THAT(masked(walk), ElementsAre(' ', 'a'));
  walk.accept(' ');
  EXPECT_THAT(masked(walk), ElementsAre('a'));
  walk.accept('a');
  EXPECT_THAT(masked(walk), ElementsAre('b', testing::kEos));
}

TEST_F(Matching, EndsReasoningAtItsBudget) {
  OutputSpec spec = spec_of_pattern("a");
  spec.reasoning = {"<think>", "</think>", true, 2};
  Matcher walk = matcher(OutputSpec::from_json(spec.to_json()));
  EXPECT_TRUE(walk.allows(kFirstWord + 6));
  for (const TokenId id : std::array<TokenId, 2>{'x', 'y'}) walk.accept(id);
  for (const TokenId id : std::array<TokenId, 5>{'\n', kFirstWord + 6, '\n', '\n', 'a'}) {
    ASSERT_THAT(masked(walk), ElementsAre(id));
    walk.accept(id);
  }
  EXPECT_TRUE(walk.finished());
}

TEST_F(Matching, CompilesASpecOnce) {
  const auto first = cache.compile(named, *tokenizer);
  EXPECT_NE(cache.compile(spec_of_pattern("a"), *tokenizer), first);
  EXPECT_NE(cache.compile(named, *tokenizer, "another tenant"), first);
  EXPECT_EQ(cache.compile(OutputSpec::from_json(first->source), *tokenizer), first);
}

}  // namespace
}  // namespace tandem::grammar
