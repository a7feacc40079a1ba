#include "text/tokenizer.h"

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/files.h"
#include "text/detokenizer.h"
#include "tiny_tokenizer.h"

namespace tandem::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

TEST(Tokenizer, AddsAndParsesSpecialTokensOnlyWhenAsked) {
  const auto tokenizer = tiny_tokenizer();
  const auto encoded = [&](EncodeOptions options) {
    return shown(*tokenizer, tokenizer->encode("a</s><b>", options));
  };
  EXPECT_EQ(encoded({}), "{<s>}a{</s>}{<b>}");
  EXPECT_EQ(encoded({.add_special = false}), "a{</s>}{<b>}");
  EXPECT_EQ(encoded({.parse_special = false}), "{<s>}a</s>{<b>}");
}

TEST(Tokenizer, NeverReachesASpecialTokenByMerging) {
  TokenizerParts parts;
  parts.vocabulary = Vocabulary(3);
  parts.vocabulary.add(0, "<");
  parts.vocabulary.add(1, ">");
  parts.vocabulary.add(2, "<>");
  BpeOptions options;
  options.ignore_merges = true;
  auto bpe = std::make_unique<RankedBpe>(1, options);
  bpe->add_merge(parts.vocabulary, "< >");
  parts.model = std::move(bpe);
  parts.added.add({.id = 2, .text = "<>", .special = true});
  const Tokenizer tokenizer(std::move(parts));
  EXPECT_THAT(tokenizer.encode("<>", {.parse_special = false}), ElementsAre(0, 1));
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  for (const char* text : {"ab\xFF", "ab\xC0\x80", "ab\xED\xA0\x80", "ab\xE2\x82"}) {
    EXPECT_THAT(error_of<RequestError>([&] { return tiny_tokenizer()->encode(text); }),
                HasSubstr("offset 2"));
  }
}

TEST(Tokenizer, CountsTheEndOfTurnAsAnEndToken) {
  EXPECT_THAT(tiny_tokenizer()->end_tokens(), ElementsAre(kEos, kEnd));
}

class TokenizerFolder : public ::testing::Test {
 protected:
  TokenizerFolder() {
    folder_.write("tokenizer.json", R"({
      "added_tokens": [{"id": 3, "content": "<a>", "special": true},
                       {"id": 4, "content": "<z>", "special": true}],
      "model": {"type": "BPE", "vocab": {"x": 0, "y": 1, "xy": 2}, "merges": ["x y"]}})");
  }
  [[nodiscard]] std::shared_ptr<const Tokenizer> load() const {
    return Tokenizer::load(folder_.path());
  }

  TempDir folder_;
};

TEST_F(TokenizerFolder, ReadsTheLayoutOfTransformers4) {
  folder_.write("tokenizer_config.json", R"({
    "model_max_length": 1000000000000000019884624838656,
    "bos_token": {"__type": "AddedToken", "content": "<a>"}, "eos_token": "<z>", "pad_token": null,
    "added_tokens_decoder": {"7": {"content": "<late>", "special": true}},
    "chat_template": [{"name": "default", "template": "D"}, {"name": "tool_use", "template": "T"}]
  })");
  const auto tokenizer = load();
  EXPECT_EQ(tokenizer->bos(), 3);
  EXPECT_EQ(tokenizer->eos(), 4);
  EXPECT_EQ(tokenizer->size(), 8);
  EXPECT_THAT(tokenizer->encode("xy<late>"), ElementsAre(2, 7));
  EXPECT_THAT(tokenizer->chat_templates(),
              ElementsAre(Pair("default", "D"), Pair("tool_use", "T")));
}

TEST_F(TokenizerFolder, PrefersTheTemplateFileOfTransformers5) {
  folder_.write("tokenizer_config.json",
                R"({"chat_template": "old", "extra_special_tokens": {"image_token": "<a>"}})");
  folder_.write("chat_template.jinja", "new");
  EXPECT_THAT(load()->chat_templates(), ElementsAre(Pair("default", "new")));
  EXPECT_THAT(load()->named_tokens(), ElementsAre(Pair("image_token", "<a>")));
}

TEST_F(TokenizerFolder, FindsNamedTokensInTheSpecialTokensMap) {
  folder_.write("special_tokens_map.json", R"({"eos_token": {"content": "<z>"}})");
  EXPECT_EQ(load()->eos(), 4);
  EXPECT_EQ(load()->bos(), std::nullopt);
}

TEST_F(TokenizerFolder, TakesEndTokensFromTheModelsConfiguration) {
  folder_.write("config.json", R"({"bos_token_id": 3, "eos_token_id": 4, "limit": Infinity})");
  folder_.write("generation_config.json", R"({"eos_token_id": [4, 1, 99]})");
  EXPECT_EQ(load()->bos(), 3);
  EXPECT_EQ(load()->eos(), 4);
  EXPECT_THAT(load()->end_tokens(), ElementsAre(1, 4));
}

TEST_F(TokenizerFolder, NamesADamagedSettingsFile) {
  folder_.write("tokenizer_config.json", R"({"eos_token": 4})");
  EXPECT_THAT(error_of([&] { return load(); }),
              AllOf(HasSubstr("tokenizer_config.json"), HasSubstr("string")));
}

TEST(TokenizerFiles, SaysWhatAFolderLacks) {
  const TempDir folder;
  EXPECT_THAT(error_of([&] { return Tokenizer::load(folder.path()); }),
              HasSubstr("has no tokenizer.json"));
}

std::vector<std::string> chunks(const Tokenizer& tokenizer, const std::vector<TokenId>& ids,
                                DecodeOptions options = {}) {
  Detokenizer detokenizer(tokenizer, std::move(options));
  std::vector<std::string> result;
  result.reserve(ids.size() + 1);
  for (const TokenId id : ids) result.push_back(detokenizer.push(id));
  result.push_back(detokenizer.finish());
  return result;
}

TEST(Detokenizer, HoldsACharacterUntilItIsWhole) {
  EXPECT_THAT(chunks(*tiny_tokenizer(), {'a', 0xF0, 0x9F, 0x99, 0x82}),
              ElementsAre("a", "", "", "", "\U0001F642", ""));
}

TEST(Detokenizer, ReplacesBadBytesAndKeepsTheRest) {
  EXPECT_THAT(chunks(*tiny_tokenizer(), {0xFF, 0xE2, 0x82, 'a', 0xF0, 0x9F}),
              ElementsAre("\uFFFD", "", "", "\uFFFDa", "", "", "\uFFFD"));
}

TEST(Detokenizer, LeavesOutSpecialTokensUnlessAsked) {
  EXPECT_THAT(chunks(*tiny_tokenizer(), {kCall, kEnd}), ElementsAre("<tool_call>", "", ""));
  EXPECT_THAT(chunks(*tiny_tokenizer(), {kEnd}, {.keep_special = true}),
              ElementsAre("<|im_end|>", ""));
}

TEST(Detokenizer, SpellsNothingForIdsWithoutAToken) {
  EXPECT_THAT(chunks(*tiny_tokenizer(), {kBold + 1, INT32_MAX, -1}), ElementsAre("", "", "", ""));
}

TEST(Detokenizer, KeepsTheFirstSpaceOnlyInAContinuation) {
  TokenizerParts parts = tiny_parts();
  parts.spelling.strips_leading_space = true;
  const auto tokenizer = tiny_tokenizer(std::move(parts));
  EXPECT_THAT(chunks(*tokenizer, {kBos, ' ', ' '}), ElementsAre("", "", " ", ""));
  EXPECT_THAT(chunks(*tokenizer, {' '}, {.continuation = true}), ElementsAre(" ", ""));
}

}  // namespace
}  // namespace tandem::testing
