#include "formats/hub/model_id.h"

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

TEST(GgufChoice, ATypeMatchesAsAWholeWordInAnyCase) {
  const std::vector<std::string> models = gguf_models(std::vector<std::string>{
      "README.md", "m-BF16.gguf", "m-f16.gguf", "mmproj-m-f16.gguf", "m.Q4_K_M.gguf",
      "m-Q4_K_S.gguf", "m-Q4_0_4_4.gguf", "m-IQ4_XS-imatrix.gguf",
      "Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf", "m-q8_0.gguf",
      "m-q8_0-00001-of-00002.gguf"});
  EXPECT_THAT(matching_ggufs(models, "F16"), ElementsAre("m-f16.gguf"));
  EXPECT_THAT(matching_ggufs(models, ""), ElementsAre("m.Q4_K_M.gguf"));
  EXPECT_THAT(matching_ggufs(models, "iq4_xs"), ElementsAre("m-IQ4_XS-imatrix.gguf"));
  EXPECT_THAT(matching_ggufs(models, "Q6_K"), ElementsAre("Q6_K/m-Q6_K-00001-of-00002.gguf"));
  EXPECT_THAT(matching_ggufs(models, "Q8_0"), ElementsAre("m-q8_0.gguf"));
  EXPECT_THAT(matching_ggufs(models, "m-Q4_K_S.gguf"), ElementsAre("m-Q4_K_S.gguf"));
  EXPECT_THAT(matching_ggufs(models, "Q4_K"), IsEmpty());
  EXPECT_THAT(matching_ggufs(models, "Q4_0"), IsEmpty());
}

}  // namespace
}  // namespace tandem::hub
