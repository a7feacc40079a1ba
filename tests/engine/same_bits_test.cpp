// However a request is batched, paused or cached, its tokens and log-probabilities are those that a
// fresh engine gives it alone.

#include <gmock/gmock.h>

#include "base/files.h"
#include "models/fingerprint.h"
#include "support/generations.h"
#include "support/miniatures.h"

namespace tandem {
namespace {

using testing::Miniature;
using testing::Output;
using testing::request_of;
using testing::run_alone;
using testing::Started;

class SameBits : public ::testing::TestWithParam<std::pair<const char*, tandem_type>> {
 protected:
  static const char* name() { return GetParam().first; }

  static EngineOptions options(int max_sequences = 1) {
    EngineOptions options = testing::with_formats(WeightFormat::q8, GetParam().second);
    options.max_sequences = max_sequences;
    return options;
  }

  static std::vector<GenerationRequest> crowd() {
    std::vector<GenerationRequest> requests;
    for (int i = 0; i < 32; ++i) {
      GenerationRequest& request = requests.emplace_back(request_of(3 + 5 * i, 40, i % 5));
      request.sampling.seed = i;
      request.sampling.top_p = i % 2 == 0 ? 1 : 0.9;
      request.sampling.frequency_penalty = i % 3 * 0.5;
      request.score_prompt = i % 8 == 7;
    }
    return requests;
  }

  static void expect_as_alone(const std::vector<GenerationRequest>& requests,
                              const std::vector<Output>& outputs) {
    Miniature plain(name(), options());
    for (size_t i = 0; i < requests.size(); ++i) {
      GenerationRequest request = requests[i];
      request.cache_salt = std::to_string(i);
      const Output alone = run_alone(plain.engine, request);
      ASSERT_EQ(alone.summary.cached_tokens, 0);
      ASSERT_EQ(std::ssize(alone.tokens), request.max_tokens);
      EXPECT_EQ(outputs[i].tokens, alone.tokens) << i;
      EXPECT_EQ(outputs[i].prompt, alone.prompt) << i;
    }
  }
};

TEST_P(SameBits, InACrowd) {
  Miniature model(name(), options(32));
  expect_as_alone(crowd(), Started(model.engine, crowd()).finish());
  const EngineStats stats = model.engine.stats();
  EXPECT_LT(stats.replayed_steps, stats.output_tokens / 4);
  EXPECT_GT(stats.cached_tokens, 0);
}

TEST_P(SameBits, AfterPreemption) {
  EngineOptions tight = options(32);
  tight.kv_memory = 9 * Miniature(name(), tight).engine.model().state_layout().page_bytes();
  Miniature model(name(), tight);
  expect_as_alone(crowd(), Started(model.engine, crowd()).finish());
  EXPECT_GT(model.engine.stats().scheduler.preemptions, 0);
  EXPECT_EQ(model.engine.stats().scheduler.held_pages, 0);
}

TEST_P(SameBits, FromMemoryToTheToken) {
  Miniature model(name(), options());
  GenerationRequest request = request_of(300, 20);
  const std::vector<TokenId> answer = run_alone(model.engine, request).ids();
  request.prompt.insert(request.prompt.end(), answer.begin(), answer.begin() + 10);
  request.prompt.insert(request.prompt.end(), {(answer[10] + 1) % 256, 258, 10});
  const Output next_turn = run_alone(model.engine, request);
  EXPECT_EQ(next_turn.summary.cached_tokens, 310);
  expect_as_alone({request}, {next_turn});
}

TEST_P(SameBits, FromDiskAfterARestart) {
  const testing::TempDir folder;
  EngineOptions with_disk = options(4);
  with_disk.cache_dir = folder.path();
  // The second ends with its page, of which the last token has to be computed for its logits.
  const std::vector requests{request_of(300, 20), request_of(128, 20, 1)};
  {
    Miniature first(name(), with_disk);
    Started(first.engine, requests).finish();
  }
  Miniature second(name(), with_disk);
  const std::vector<Output> outputs = Started(second.engine, requests).finish();
  EXPECT_EQ(outputs[0].summary.cached_tokens, 288);
  EXPECT_EQ(outputs[1].summary.cached_tokens, 127);
  EXPECT_EQ(second.engine.stats().disk.pages_read, 9 + 4);
  expect_as_alone(requests, outputs);
}

INSTANTIATE_TEST_SUITE_P(Miniatures, SameBits,
                         ::testing::Values(std::pair{"llama", TANDEM_F16},
                                           std::pair{"qwen2-window", TANDEM_Q8},
                                           std::pair{"gpt2", TANDEM_F32}),
                         [](const auto& test) { return std::to_string(test.index); });

TEST(Fingerprint, ChangesWithOneWeightASettingOrAFormatButNotWithThePlace) {
  ThreadPool pool(2);
  const auto of = [&](const std::filesystem::path& path, const ModelOptions& options = {}) {
    return fingerprint(*Checkpoint::open(path), options, {{portable_pack()}, &pool});
  };
  const std::filesystem::path original = testing::miniature_path("llama");
  const Digest expected = of(original);
  EXPECT_EQ(of(original, {WeightFormat::q8, TANDEM_F16}), expected);
  EXPECT_NE(of(original, {WeightFormat::q4, TANDEM_F16}), expected);
  EXPECT_NE(of(original, {WeightFormat::q8, TANDEM_Q8}), expected);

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

}  // namespace
}  // namespace tandem
