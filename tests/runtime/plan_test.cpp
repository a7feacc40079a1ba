#include "runtime/exec/plan.h"

#include <gmock/gmock.h>

#include <numeric>

#include "allocations.h"
#include "runtime/exec/replay_model.h"
#include "support/errors.h"
#include "support/packs.h"
#include "support/random_model.h"

namespace tandem {
namespace {

using testing::allocations_in;
using ::testing::AllOf;
using ::testing::HasSubstr;

// Offers logits only, and counts the calls that would walk or format a real model.
class CountingModel final : public Model {
 public:
  explicit CountingModel(const Device& device) : model_(3, device), runner_(device) {}

  [[nodiscard]] std::string_view kind() const override { return "counting model"; }
  [[nodiscard]] const ModelInfo& info() const override { return info_; }
  [[nodiscard]] const StateLayout& state_layout() const override { return model_.state; }
  [[nodiscard]] bool supports(Capability capability) const override {
    ++questions;
    return capability == Capability::logits;
  }
  [[nodiscard]] StepCounts steps() const override { return {eager_steps_, 0}; }
  [[nodiscard]] const Graph& graph() const override {
    ++walks;
    return model_.graph;
  }
  [[nodiscard]] std::string describe() const override {
    ++formats;
    return "a long description";
  }
  Rows forward(const Batch& batch, Capability output) override {
    ++eager_steps_;
    return runner_.run(lower(graph(), graph().result(output)), batch);
  }

  mutable int questions = 0;
  mutable int walks = 0;
  mutable int formats = 0;

 private:
  testing::RandomModel model_;
  ModelInfo info_;
  EagerRunner runner_;
  uint64_t eager_steps_ = 0;
};

class PlanWrapper : public ::testing::Test {
 protected:
  static constexpr int kPlanRows = 300;

  PlanWrapper() {
    std::iota(table.begin(), table.end(), 0);
    wrapper.capture(Capability::logits, kPlanRows);
    inner->questions = inner->walks = inner->formats = 0;
  }

  const Batch& fill(int first, int rows) {
    batch.clear();
    batch.add(std::span(tokens).subspan(first, rows), first, table, 1);
    return batch;
  }

  ThreadPool pool{2};
  Device device{{testing::fastest_pack()}, &pool};
  CountingModel* inner = new CountingModel(device);
  ReplayModel wrapper{std::unique_ptr<Model>(inner), device};

  std::vector<TokenId> tokens = std::vector<TokenId>(320, 7);
  std::array<int32_t, 10> table{};
  DeviceBuffer pages{device.packs[0], 10 * wrapper.state_layout().page_bytes()};
  Batch batch{pages.bytes(), wrapper.state_layout().page_bytes()};
};

TEST_F(PlanWrapper, AReplayedStepAllocatesWalksAndFormatsNothing) {
  for (const auto& [first, rows] : {std::pair{0, 290}, {290, 1}, {291, 5}}) {
    const Batch& step = fill(first, rows);
    EXPECT_EQ(allocations_in([&] { wrapper.forward(step, Capability::logits); }), 0);
  }
  EXPECT_EQ(wrapper.steps().replayed, 3);
  EXPECT_EQ(wrapper.steps().eager, 0);
  EXPECT_EQ(inner->walks + inner->formats, 0);
  // The counter does see an eager step.
  EXPECT_GT(allocations_in([&] { inner->forward(batch, Capability::logits); }), 20);
}

TEST_F(PlanWrapper, ABatchWithoutAPlanRunsEagerlyAndIsCounted) {
  const std::span<const float> eager =
      wrapper.forward(fill(0, kPlanRows + 1), Capability::logits)[0];
  EXPECT_EQ(wrapper.steps().eager, 1);
  const std::span<const float> replayed =
      wrapper.forward(fill(kPlanRows, 1), Capability::logits)[0];
  EXPECT_EQ(wrapper.steps().replayed, 1);
  EXPECT_TRUE(std::ranges::equal(eager, replayed));
}

TEST_F(PlanWrapper, AMissingCapabilityIsACheapNo) {
  bool supported = true;
  EXPECT_EQ(allocations_in([&] { supported = wrapper.supports(Capability::hidden_states); }), 0);
  EXPECT_FALSE(supported);
  EXPECT_TRUE(wrapper.supports(Capability::logits));
  EXPECT_EQ(inner->questions, 2);
  EXPECT_EQ(inner->walks + inner->formats, 0);
}

TEST_F(PlanWrapper, RequiringAMissingCapabilityNamesItAndTheWrapper) {
  const auto names_both = AllOf(HasSubstr("hidden_states"), HasSubstr("ReplayModel"));
  EXPECT_THAT(testing::error_of([&] { wrapper.require(Capability::hidden_states); }), names_both);
  EXPECT_THAT(testing::error_of([&] { wrapper.forward(fill(0, 1), Capability::hidden_states); }),
              names_both);
  EXPECT_THAT(testing::error_of([&] { wrapper.capture(Capability::hidden_states, 1); }),
              names_both);
  EXPECT_EQ(inner->walks + inner->formats, 0);
}

TEST_F(PlanWrapper, ForwardsEveryQuery) {
  EXPECT_EQ(&wrapper.info(), &inner->info());
  EXPECT_EQ(&wrapper.state_layout(), &inner->state_layout());
  EXPECT_EQ(&wrapper.graph(), &inner->graph());
  EXPECT_EQ(wrapper.describe(), "a long description");
  EXPECT_EQ(inner->walks, 2);
  EXPECT_EQ(inner->formats, 1);
}

TEST(Fusion, KeepsAValueThatSomethingElseReads) {
  ThreadPool pool(1);
  WeightStore store({portable_pack()}, pool);
  SyntheticWeights make(store, 1);
  Recorder g;
  const Value x =
      g.linear(g.embed_tokens(make.matrix(DType::f32, 8, 32)), {&make.matrix(DType::f32, 32, 32)});
  g.offer(Capability::logits, g.output_rows(g.activate(x, TANDEM_SILU) + x));
  const Graph graph = std::move(g).finish();
  EXPECT_EQ(fuse(lower(graph, graph.result(Capability::logits))).nodes.size(), graph.nodes.size());
}

}  // namespace
}  // namespace tandem
