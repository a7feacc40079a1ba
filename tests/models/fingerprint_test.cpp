#include "models/fingerprint.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include <numeric>
#include "base/files.h"
#include "support/miniatures.h"

namespace tandem {
namespace {

TEST(Fingerprint, ChangesWithOneWeightASettingOrAFormatButNotWithThePlace) {
  ThreadPool pool(2);
  const auto of = [&](const std::filesystem::path& path, const ModelOptions& options = {}) {
    return fingerprint(*Checkpoint::open(path), options, {{portable_pack()}, &pool});
  };
  const std::filesystem::path original = testing::miniature_path("llama");
  const Digest expected = of(original);
  EXPECT_EQ(of(original, {WeightFormat::q8, TANDEM_Q8}), expected);
  EXPECT_NE(of(original, {WeightFormat::q4, TANDEM_Q8}), expected);
  EXPECT_NE(of(original, {WeightFormat::q8, TANDEM_F16}), expected);

  const auto changed = [&](const char* file, const std::function<void(std::string&)>& change) {
    testing::TempDir copy;
    std::filesystem::copy(original, copy.path());
    std::string content = read_file(original / file, 1 << 24);
    change(content);
    copy.write(file, content);
    return of(copy.path());
  };
  EXPECT_EQ(changed("config.json", [](std::string& text) { text += "\n"; }), expected);
  EXPECT_NE(changed("model.safetensors", [](std::string& bytes) { bytes.end()[-2] ^= 1; }),
            expected);
  EXPECT_NE(changed("config.json",
                    [](std::string& text) {
                      text.insert(text.find_first_of("0123456789", text.find("rope_theta")), "1");
                    }),
            expected);
}

class EachFingerprint : public ::testing::TestWithParam<std::string> {};

TEST_P(EachFingerprint, ChangesWithEverySettingThatChangesTheLogits) {
  ThreadPool pool(1);
  const Device device{{testing::fastest_pack()}, &pool};
  testing::TempDir copy;
  std::filesystem::copy(testing::miniature_path(GetParam()), copy.path());
  const auto logits_of = [&](const Checkpoint& checkpoint) {
    std::vector<TokenId> tokens(40);
    std::iota(tokens.begin(), tokens.end(), 0);
    std::vector<float> last;
    Engine(checkpoint, "copy", {}, device, 1 << 28)
        .score(tokens, 39, [&](int /*index*/, std::span<const float> row) {
          last.assign(row.begin(), row.end());
        });
    return last;
  };
  const auto original = Checkpoint::open(copy.path());
  const Digest digest = fingerprint(*original, {}, device);
  const std::vector<float> logits = logits_of(*original);
  ASSERT_FALSE(logits.empty());

  const auto config = nlohmann::json::parse(read_file(copy.path() / "config.json", 1 << 20));
  const nlohmann::json settings = config.flatten();
  int changed_digests = 0;
  for (const auto& [path, value] : settings.items()) {
    if (!value.is_number() && !value.is_boolean()) continue;
    nlohmann::json other = config;
    nlohmann::json& setting = other[nlohmann::json::json_pointer(path)];
    if (value.is_boolean()) setting = !value.get<bool>();
    if (value.is_number_integer()) setting = value.get<int64_t>() / 2;
    if (value.is_number_float()) setting = value.get<double>() * 2;
    copy.write("config.json", other.dump());
    std::unique_ptr<Checkpoint> checkpoint;
    try {
      checkpoint = Checkpoint::open(copy.path());
    } catch (const Error&) {
      continue;  // The tensors contradict it.
    }
    if (fingerprint(*checkpoint, {}, device) != digest) {
      ++changed_digests;
    } else {
      EXPECT_TRUE(logits_of(*checkpoint) == logits) << path;
    }
  }
  EXPECT_GT(changed_digests, 0);
}

INSTANTIATE_TEST_SUITE_P(Miniatures, EachFingerprint,
                         ::testing::ValuesIn(testing::miniature_names()));

}  // namespace
}  // namespace tandem
