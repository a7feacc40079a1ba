#include "hub/model_id.h"

#include <gmock/gmock.h>

namespace tandem::hub {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST(ModelId, TakesARevisionAndATypeInEitherOrder) {
  EXPECT_EQ(ModelId::parse("Own-er/na.me_1").value().revision, "main");
  for (const char* text : {"a/b@refs/pr/1:Q4_0", "a/b:Q4_0@refs/pr/1"}) {
    const ModelId id = ModelId::parse(text).value();
    EXPECT_EQ(id.repo, "a/b");
    EXPECT_EQ(id.revision, "refs/pr/1");
    EXPECT_EQ(id.quant, "Q4_0");
  }
}

TEST(ModelId, RefusesWhatCouldLeaveTheCacheOrCollideInIt) {
  for (const char* text : {"", "name", "a/", "/b", "a/b/c", "../b", "a/..", "a--b/c", "a/b c",
                           "a/b@", "a/b:", "a/b@../../x", "a/b@/x", "a/b@x@y", "a/b?x=1"}) {
    EXPECT_FALSE(ModelId::parse(text).has_value()) << text;
  }
}

std::vector<std::string> choose(const std::vector<std::string>& files, const char* quant,
                                const char* repo = "owner/m-GGUF") {
  return matching_ggufs(gguf_models(files), {.repo = repo, .quant = quant});
}

TEST(GgufChoice, ASideFileIsTakenOnlyByItsName) {
  for (const char* side :
       {"mtp-m-Q4_0.gguf", "MTP/m-Q4_0.gguf", "m-mtp-Q4_0.gguf", "m-Q4_0-MTP.gguf",
        "eagle3-m-Q4_0.gguf", "dflash-m-Q4_0.gguf", "m-draft-Q4_0.gguf", "m-LoRA-Q4_0.gguf",
        "imatrix_unsloth.gguf", "m.imatrix.gguf"}) {
    EXPECT_THAT(choose({side}, "Q4_0"), IsEmpty()) << side;
    EXPECT_THAT(choose({side, "m-Q8_0.gguf"}, "Q4_0", "owner/m-MTP-GGUF"), IsEmpty()) << side;
    EXPECT_THAT(choose({side, "m-Q8_0.gguf"}, ""), ElementsAre("m-Q8_0.gguf")) << side;
    EXPECT_THAT(choose({side, "m-Q4_0-hf.gguf"}, "Q4_0"), ElementsAre("m-Q4_0-hf.gguf")) << side;
    EXPECT_THAT(choose({side, "m-Q8_0.gguf"}, side), ElementsAre(side));
  }
}

TEST(GgufChoice, AModelMayHaveASideFilesWordInItsOwnName) {
  EXPECT_THAT(choose({"m-MTP-Q4_0.gguf", "m-MTP-Q8_0.gguf", "mtp-m-Q4_0.gguf", "imatrix.gguf"},
                     "Q4_0", "owner/m-MTP-GGUF"),
              ElementsAre("m-MTP-Q4_0.gguf"));
}

TEST(GgufChoice, ATypeMatchesAsAWholeWordInAnyCase) {
  const std::vector<std::string> models = gguf_models(std::vector<std::string>{
      "README.md", "m-BF16.gguf", "m-f16.gguf", "mmproj-m-f16.gguf", "m.Q4_K_M.gguf",
      "m-Q4_K_S.gguf", "m-Q4_0_4_4.gguf", "m-IQ4_XS-imatrix.gguf",
      "Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf", "m-q8_0.gguf",
      "m-q8_0-00001-of-00002.gguf"});
  EXPECT_THAT(choose(models, "F16"), ElementsAre("m-f16.gguf"));
  EXPECT_THAT(choose(models, ""), ElementsAre("m.Q4_K_M.gguf"));
  EXPECT_THAT(choose(models, "iq4_xs"), ElementsAre("m-IQ4_XS-imatrix.gguf"));
  EXPECT_THAT(choose(models, "Q6_K"), ElementsAre("Q6_K/m-Q6_K-00001-of-00002.gguf"));
  EXPECT_THAT(choose(models, "Q8_0"), ElementsAre("m-q8_0.gguf"));
  EXPECT_THAT(choose(models, "m-Q4_K_S.gguf"), ElementsAre("m-Q4_K_S.gguf"));
  EXPECT_THAT(choose(models, "Q4_K"), IsEmpty());
  EXPECT_THAT(choose(models, "Q4_0"), IsEmpty());
}

}  // namespace
}  // namespace tandem::hub
