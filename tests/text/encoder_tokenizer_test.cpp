#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/files.h"
#include "text/tokenizer.h"
#include "text/tokenizer/normalizer.h"

namespace tandem::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::string_view kWordPieceMembers = R"(
  "normalizer": {"type": "BertNormalizer"}, "pre_tokenizer": {"type": "BertPreTokenizer"},
  "truncation": {"max_length": 2}, "padding": {"strategy": {"Fixed": 16}},
  "model": {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 6,
            "vocab": {"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 3, "ab": 4, "##b": 5, "!": 6}})";

std::shared_ptr<const Tokenizer> tokenizer_of(std::string_view members) {
  TempDir folder;
  folder.write("tokenizer.json", fmt::format("{{{}}}", members));
  return Tokenizer::load(folder.path());
}

std::shared_ptr<const Tokenizer> word_piece_with(std::string_view post_processor) {
  return tokenizer_of(
      fmt::format(R"({}, "post_processor": {})", kWordPieceMembers, post_processor));
}

std::shared_ptr<const Tokenizer> unigram_with(std::string_view settings) {
  return tokenizer_of(fmt::format(R"(
    "added_tokens": [{{"id": 5, "content": "cc", "special": true}}],
    "model": {{{}, "vocab": [["<unk>", 0], ["a", -1], ["ab", -2], ["bc", -2], ["c", -5], ["cc", 0],
                             ["<0x78>", 0]]}})",
                                  settings));
}

TEST(WordPiece, TakesTheLongestTokensAndNeitherTruncatesNorPads) {
  EXPECT_THAT(word_piece_with("null")->encode("\u00C1BB! a"), ElementsAre(4, 5, 6, 3));
}

TEST(WordPiece, AWordThatIsTooLongOrPartlyUnknownIsUnknown) {
  EXPECT_THAT(word_piece_with("null")->encode("abx abbbbbb a"), ElementsAre(0, 0, 3));
}

TEST(Unigram, PrefersTheBestSumToTheLongestToken) {
  EXPECT_THAT(unigram_with(R"("unk_id": 0)")->encode("abc"), ElementsAre(1, 3));
}

TEST(Unigram, FusesUnknownCharactersOrFallsBackOnBytes) {
  EXPECT_THAT(unigram_with(R"("unk_id": 0)")->encode("xxax"), ElementsAre(0, 1, 0));
  EXPECT_THAT(unigram_with(R"("unk_id": 0, "byte_fallback": true)")->encode("xxaxy"),
              ElementsAre(6, 6, 1, 0));
  EXPECT_THAT(error_of<RequestError>([] { return unigram_with(R"("unk_id": null)")->encode("x"); }),
              HasSubstr("U+0078"));
}

TEST(Unigram, NeverSpellsASpecialToken) {
  EXPECT_THAT(unigram_with(R"("unk_id": 0)")->encode("cc", {.parse_special = false}),
              ElementsAre(4, 4));
}

TEST(PairFrame, FollowsThePostProcessor) {
  EXPECT_THAT(word_piece_with("null")->pair_frame(), FieldsAre(IsEmpty(), IsEmpty(), IsEmpty(), 0));
  const auto bert =
      word_piece_with(R"({"type": "BertProcessing", "cls": ["", 1], "sep": ["", 2]})");
  EXPECT_THAT(bert->prefix(), ElementsAre(1));
  EXPECT_THAT(bert->suffix(), ElementsAre(2));
  EXPECT_THAT(bert->pair_frame(), FieldsAre(ElementsAre(1), ElementsAre(2), ElementsAre(2), 1));
}

TEST(PairFrame, ATemplateThatDoesNotFitStillLoads) {
  const auto frame_of = [](const std::string& pair) {
    return word_piece_with(R"({"type": "TemplateProcessing", "special_tokens": {"s": {"ids": [1]}},
        "single": [{"Sequence": {"id": "A"}}], "pair": [{"Sequence": {"id": "A"}})" +
                           pair + "]}")
        ->pair_frame();
  };
  EXPECT_THAT(frame_of(R"(, {"SpecialToken": {"id": "s", "type_id": 1}},
                            {"Sequence": {"id": "B", "type_id": 1}})"),
              FieldsAre(IsEmpty(), ElementsAre(1), IsEmpty(), 1));
  EXPECT_THAT(frame_of(""), FieldsAre(IsEmpty(), IsEmpty(), IsEmpty(), 0));
}

TEST(Normalizer, BertStepsKeepTheOriginOfWhatTheyChange) {
  Normalizer normalizer;
  normalizer.add_bert({});
  MarkedText text("A\t");
  text.append("\u00C9\u200BB", Origin::request);
  const MarkedText result = normalizer.apply(text);
  EXPECT_EQ(result.view(), "a eb");
  EXPECT_EQ(result.origin(0, 2), Origin::trusted);
  EXPECT_EQ(result.origin(2, 3), Origin::request);
  EXPECT_EQ(result.origin(3, 4), Origin::request);
}

TEST(CharacterMap, RefusesDamagedBytes) {
  for (const char* base64 : {"AA==", "AAAAAA==", "CAAAAAAAAAA=", "BAAAAAAAAAD/", "not base64"}) {
    EXPECT_THAT(error_of<Error>([&] { return CharacterMap::from_base64(base64); }),
                HasSubstr("damaged"));
  }
}

}  // namespace
}  // namespace tandem::testing
