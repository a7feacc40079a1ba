// Each architecture against what transformers computed; `make test-reference` renews those outputs.

#include "support/miniatures.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include <set>
#include "base/mix.h"
#include "engine/scheduler/step_cost.h"
#include "models/architectures.h"
#include "models/builder/placeholders.h"
#include "runtime/exec/replay_model.h"
#include "runtime/graph/ops.h"

namespace tandem {
namespace {

using testing::Miniature;
using testing::with_formats;

nlohmann::json expected_for(const std::string& name) {
  return nlohmann::json::parse(std::ifstream(testing::miniature_path(name) / "expected.json"));
}

class EachMiniature : public ::testing::TestWithParam<std::string> {};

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
  Miniature model(GetParam());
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

// The fingerprint, the estimates and a download's checks all trust the recording over placeholders.
TEST_P(EachMiniature, IsTheSameGraphBeforeItsWeightsAreRead) {
  ThreadPool pool(1);
  const auto checkpoint = Checkpoint::open(testing::miniature_path(GetParam()));
  const auto loaded = load_model(*checkpoint, {}, {{portable_pack()}, &pool});
  Placeholders placeholders;
  const RecordedModel outline =
      checkpoint->definition().record(placeholders, {.kv = TANDEM_ROTATED_Q8});
  EXPECT_TRUE(
      std::ranges::equal(outline.graph.nodes, loaded->graph().nodes, {}, &Node::kind, &Node::kind));
  EXPECT_TRUE(std::ranges::equal(outline.graph.values, loaded->graph().values, {},
                                 &ValueInfo::width, &ValueInfo::width));
  EXPECT_EQ(outline.state.page_bytes(), loaded->state_layout().page_bytes());
  EXPECT_EQ(outline.state.groups().size(), loaded->state_layout().groups().size());
}

INSTANTIATE_TEST_SUITE_P(Architectures, EachMiniature,
                         ::testing::ValuesIn(testing::miniature_names()));

// Position p leaves out what its indexer does not choose, in each sparse layer.
TEST(SparseAttention, LeavesOutAllButTheChosenKeys) {
  constexpr int kTokens = 600;
  const auto beyond = [](int chosen, int run) {
    return [=](int position) { return std::max(0, (position + 1) / run - chosen) * run; };
  };
  const auto beyond_blocks = [](int position) { return std::max(0, position / 32 + 1 - 3) * 32; };
  const std::tuple<std::string, int, std::function<int(int)>> cases[]{
      {"deepseek-v3", 0, beyond(0, 1)},
      {"deepseek-v32", 2, beyond(40, 1)},
      {"glm5", 3, beyond(48, 1)},
      {"qwen4", 1, beyond(12, 4)},
      {"minimax-m3", 2, beyond_blocks}};
  for (const auto& [name, layers, left_out] : cases) {
    Miniature model(name);
    GenerationRequest request;
    request.prompt.assign(kTokens, 7);
    request.max_tokens = 1;
    generate(model.engine, request, [](const GeneratedToken& /*token*/) {});
    uint64_t expected = 0;
    for (int position = 0; position < kTokens; ++position)
      expected += uint64_t{1} * layers * left_out(position);
    EXPECT_EQ(model.engine.stats().skipped_keys, expected) << name;
  }
}

TEST(Miniatures, CoverEveryArchitectureThatGenerates) {
  std::set<std::string> types;
  for (const std::string& name : testing::miniature_names()) {
    const JsonValue config = JsonValue::read(testing::miniature_path(name) / "config.json");
    types.insert(Config(config, config).model_type());
  }
  // SmolVLM's type is another name for Idefics3's, and test_vision_models.py runs it as such.
  types.insert("smolvlm");
  const std::filesystem::path seeing = testing::miniature_path("llama") / "../../vision";
  for (const auto& entry : std::filesystem::directory_iterator(seeing))
    types.insert(JsonValue::read(entry.path() / "config.json")["model_type"].text());
  for (const Architecture& row : kArchitectures) {
    if (row.task != Task::encodes && row.task != Task::transcribes) {
      EXPECT_THAT(types, ::testing::Contains(row.model_type));
    }
  }
}

TEST(ModelCost, CountsOnlyTheExpertsThatATokenUses) {
  const auto checkpoint = Checkpoint::open(testing::miniature_path("qwen3-moe"));
  ThreadPool pool(1);
  const auto model = load_model(*checkpoint, {WeightFormat::f32}, {{portable_pack()}, &pool});
  const ModelCost cost = ModelCost::of(model->graph());
  // It has two layers of width 32, 4 heads and 2 key heads of 16, and uses 2 of 6 experts of 24,
  // which are padded to 32 rows.
  constexpr double kAttention = 32 * (64 + 32 + 32 + 64);
  constexpr double kExpert = 32 * 32 + 32 * 32 + 32 * 24;
  EXPECT_DOUBLE_EQ(cost.row_operations + cost.output_operations,
                   2 * (2 * (kAttention + 6 * 32 + 2 * kExpert) + 260 * 32));
  EXPECT_DOUBLE_EQ(cost.key_operations, 2 * 4 * 64);
  EXPECT_DOUBLE_EQ(cost.weight_bytes - cost.active_weight_bytes,
                   2.0 * 4 * 3 * 32 * 32 * sizeof(float));
}

// If this fails, bits have changed. Give TANDEM_CPU_NUMERICS a new name, and pin that here.
TEST(Numerics, AreThoseThatTheirNamePromises) {
  const std::map<std::string, std::string> pinned{{"cpu-2", "6b3943deb2aa8724"}};
  for (const PackPtr& pack : testing::usable_packs()) {
    uint64_t hash = 0;
    for (const auto& [name, options] :
         {std::pair{"llama", with_formats(WeightFormat::q8, TANDEM_F16)},
          {"qwen2", with_formats(WeightFormat::q8, TANDEM_Q8)},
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
  // The miniature's heads are too narrow for a rotated block, which would otherwise be fused too.
  EXPECT_EQ(ops, "embed rope_table " + attention + "quantize " + rest + attention +
                     "select_rows quantize select_rows " + rest + "norm linear ");
  EXPECT_LT(plan.arena_bytes(), all_values * 2 / 3);

  const Plan& hidden = model.capture(Capability::hidden_states, 64);
  EXPECT_EQ(hidden.program().nodes.back().kind, TANDEM_OP_NORM);
}

}  // namespace
}  // namespace tandem
