// Each architecture against what transformers computed; `make test-reference` renews those outputs.

#include "support/miniatures.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <bit>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "base/mix.h"
#include "runtime/exec/replay_model.h"

namespace tandem {
namespace {

using testing::Miniature;
using testing::with_formats;

nlohmann::json expected_for(const std::string& name) {
  return nlohmann::json::parse(std::ifstream(testing::miniature_path(name) / "expected.json"));
}

class EachMiniature : public ::testing::TestWithParam<const char*> {};

TEST_P(EachMiniature, GivesTheLogitsAndGreedyTokensOfTransformers) {
  const nlohmann::json expected = expected_for(GetParam());
  Miniature model(GetParam(), with_formats(WeightFormat::f32, TANDEM_F32));
  GenerationRequest request;
  request.prompt = expected["prompt_tokens"].get<std::vector<TokenId>>();
  request.sampling.temperature = 0;
  request.max_tokens = expected["tokens"].size();

  std::vector<TokenId> tokens;
  generate(model.engine, request, [&](const GeneratedToken& token) { tokens.push_back(token.id); });
  EXPECT_EQ(expected["tokens"], tokens);

  size_t compared = 0;
  model.engine.score(request.prompt, 0, [&](int index, std::span<const float> logits) {
    if (expected["positions"].at(compared) != index) return;
    const auto wanted = expected["logits"][compared++].get<std::vector<float>>();
    ASSERT_EQ(wanted.size(), logits.size());
    for (size_t i = 0; i < logits.size(); ++i) ASSERT_NEAR(logits[i], wanted[i], 1e-3) << index;
  });
  EXPECT_EQ(compared, expected["positions"].size());
}

// Rounding can send a token to another expert, so the median is judged.
TEST_P(EachMiniature, StaysCloseToThemWithEightBits) {
  const nlohmann::json expected = expected_for(GetParam());
  Miniature model(GetParam(), with_formats(WeightFormat::q8, TANDEM_F16));
  std::vector<float> errors;
  size_t compared = 0;
  model.engine.score(expected["prompt_tokens"].get<std::vector<TokenId>>(), 0,
                     [&](int index, std::span<const float> logits) {
                       if (expected["positions"].at(compared) != index) return;
                       const auto wanted = expected["logits"][compared++].get<std::vector<float>>();
                       for (size_t i = 0; i < logits.size(); ++i)
                         errors.push_back(std::abs(logits[i] - wanted[i]));
                     });
  std::ranges::sort(errors);
  EXPECT_THAT(errors.at(errors.size() / 2),
              ::testing::AllOf(::testing::Gt(1e-3), ::testing::Lt(0.2)));
}

INSTANTIATE_TEST_SUITE_P(Architectures, EachMiniature,
                         ::testing::Values("llama", "mistral", "qwen2", "qwen2-window", "qwen3",
                                           "gpt2", "qwen3-moe", "qwen35", "qwen35-moe", "gemma3",
                                           "gemma4", "gemma4-moe", "gemma4-unified", "gpt-oss"));

// If this fails, bits have changed. Give TANDEM_CPU_NUMERICS a new name and add its row here.
TEST(Numerics, AreThoseThatTheirNamePromises) {
  const std::map<std::string, std::string> pinned{{"cpu-1", "d378e2961614ef3b"}};
  for (const PackPtr& pack : testing::usable_packs()) {
    uint64_t hash = 0;
    for (const auto& [name, options] :
         {std::pair{"llama", with_formats(WeightFormat::q8, TANDEM_F16)},
          {"qwen3", with_formats(WeightFormat::q4, TANDEM_Q8)},
          {"gpt2", with_formats(WeightFormat::bf16, TANDEM_F32)}}) {
      Miniature model(name, options, pack);
      const uint64_t ops_before = pack->ops_run();
      std::vector<TokenId> tokens(300);
      for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<TokenId>(mix(i) % 256);
      model.engine.score(tokens, 250, [&](int /*index*/, std::span<const float> logits) {
        for (const float logit : logits) hash = mix(hash ^ std::bit_cast<uint32_t>(logit));
      });
      EXPECT_GT(pack->ops_run(), ops_before);
    }
    EXPECT_EQ(fmt::format("{:016x}", hash), pinned.at(pack->api().numerics)) << pack->name();
  }
}

TEST(Capture, FusesAQwen3LayerIntoEightOpsAndReusesItsBuffers) {
  ThreadPool pool(1);
  const Device device{{testing::fastest_pack()}, &pool};
  ReplayModel model(load_model(*Checkpoint::open(testing::miniature_path("qwen3")), {}, device),
                    device);
  const Plan& plan = model.capture(Capability::logits, 64);
  std::string ops;
  int64_t all_values = 0;
  for (const Node& node : plan.program().nodes) {
    ops += fmt::format("{} ", op_name(node.kind));
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) all_values += plan.program().values[id].bytes(64);
    }
  }
  const std::string attention = "norm linear kv_write attention ";
  const std::string rest = "linear norm linear linear ";
  EXPECT_EQ(ops, "embed norm linear rope_table kv_write attention " + rest + attention +
                     "select_rows select_rows quantize " + rest + "norm linear ");
  EXPECT_LT(plan.arena_bytes(), all_values * 2 / 3);

  const Plan& hidden = model.capture(Capability::hidden_states, 64);
  EXPECT_EQ(hidden.program().nodes.back().kind, TANDEM_OP_NORM);
  EXPECT_FALSE(model.supports(Capability::pooled_vectors));
}

}  // namespace
}  // namespace tandem
