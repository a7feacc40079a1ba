// Wherever a model's weights lie, in NUMA nodes, on other ranks or on disk, it gives the bits of
// one process that holds them all.

#include <gmock/gmock.h>

#include "engine/ranks/follower.h"
#include "runtime/split/neighbours.h"
#include "support/generations.h"
#include "support/miniatures.h"
#include "thread_ranks.h"

namespace tandem {
namespace {

using testing::Miniature;
using testing::Output;

constexpr uint64_t kMemory = uint64_t{1} << 30;

class CountingNodes final : public NumaNodes {
 public:
  [[nodiscard]] std::vector<int> cores() const override { return {2, 1}; }
  void bind_this_thread(int node) const override { ++threads.at(node); }
  void place(std::span<std::byte> untouched, int node) const override {
    bytes.at(node) += untouched.size();
  }

  mutable std::array<std::atomic<int>, 2> threads{};
  mutable std::array<std::atomic<uint64_t>, 2> bytes{};
};

// Rank 0's engine, with a thread for each other rank.
struct SplitMiniature {
  SplitMiniature(const std::string& name, int size, const EngineOptions& options)
      : first(mailbox, 0, size) {
    const auto open = [name] { return Checkpoint::open(testing::miniature_path(name)); };
    for (int rank = 1; rank < size; ++rank) {
      followers.emplace_back([=, this] {
        testing::ThreadRanks own(mailbox, rank, size);
        ThreadPool threads(1);
        ranks::follow(open, device_of(threads, own), kMemory);
      });
    }
    engine.emplace(*open(), name, options, device_of(pool, first), kMemory);
  }

  static Device device_of(ThreadPool& threads, Ranks& own) {
    Device device{{testing::fastest_pack()}, &threads};
    device.ranks = &own;
    return device;
  }

  testing::Mailbox mailbox;
  testing::ThreadRanks first;
  ThreadPool pool{1};
  std::vector<std::jthread> followers;
  std::optional<Engine> engine;
};

EngineOptions for_a_few() {
  EngineOptions options;
  options.max_sequences = 3;
  return options;
}

// The last prompt ends within a page that the first has cached, which is then copied.
std::vector<Output> answers_of(Engine& engine) {
  std::vector<Output> outputs =
      testing::Started(engine, {testing::request_of(170, 6), testing::request_of(5, 6, 1)})
          .finish();
  outputs.push_back(testing::run_alone(engine, testing::request_of(150, 6)));
  return outputs;
}

void expect_the_same(const std::vector<Output>& outputs, const std::vector<Output>& expected) {
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_EQ(expected[i].tokens.size(), 6);
    EXPECT_EQ(outputs.at(i).tokens, expected[i].tokens) << i;
  }
}

class Placed : public ::testing::TestWithParam<std::string> {
 protected:
  Miniature plain_{GetParam(), for_a_few()};
  std::vector<Output> expected_ = answers_of(plain_.engine);
};

TEST_P(Placed, OverNumaNodes) {
  const CountingNodes nodes;
  ThreadPool pool(3, &nodes);
  EngineOptions options = for_a_few();
  options.numa = true;
  Engine engine(*Checkpoint::open(testing::miniature_path(GetParam())), "split", options,
                {{testing::fastest_pack()}, &pool}, kMemory);
  expect_the_same(answers_of(engine), expected_);
  EXPECT_GT(nodes.threads[1], 0);
  EXPECT_GT(nodes.bytes[0], 0);
  EXPECT_GT(nodes.bytes[1], 0);
}

TEST_P(Placed, OverTwoAndThreeRanks) {
  for (const int size : {2, 3}) {
    EngineOptions options = for_a_few();
    options.eager = size == 2;
    SplitMiniature model(GetParam(), size, options);
    const uint64_t on_loading = model.mailbox.bytes_to_first;
    expect_the_same(answers_of(*model.engine), expected_);
    EXPECT_GT(model.mailbox.bytes_to_first, on_loading + 1000);
  }
}

INSTANTIATE_TEST_SUITE_P(Miniatures, Placed, ::testing::ValuesIn(testing::miniature_names()));

class Mixture : public Placed {};

TEST_P(Mixture, WithItsExpertsOnDisk) {
  for (const int slots : {1, 3}) {
    EngineOptions options = for_a_few();
    options.model.expert_slots = slots;
    options.eager = slots == 3;
    Miniature model(GetParam(), options);
    const auto loaded = std::chrono::steady_clock::now();
    expect_the_same(answers_of(model.engine), expected_);
    EXPECT_GT(model.engine.stats().expert_misses, 5);
    EXPECT_GT(model.engine.model().last_read(), loaded);
    EXPECT_TRUE(slots == 1 || model.engine.stats().expert_hits > 0);
  }
  EXPECT_EQ(plain_.engine.stats().expert_misses, 0);
}

INSTANTIATE_TEST_SUITE_P(Miniatures, Mixture,
                         ::testing::Values("qwen3-moe", "mixtral", "gpt-oss", "gemma4-moe",
                                           "granite-moe", "nemotron3", "nemotron3-latent",
                                           "deepseek-v3", "glm5", "minimax-m3", "qwen4"));

class Stored : public Placed {};

TEST_P(Stored, RanksKeepTheirPagesOnDiskAndVerifyDrafts) {
  const testing::TempDir folder;
  EngineOptions options = for_a_few();
  options.cache_dir = folder.path();
  options.draft = {.lookup = true, .path = testing::miniature_path(GetParam()), .length = 3};
  for (const auto& [size, is_restart] : {std::pair{2, false}, {2, true}, {3, false}}) {
    SplitMiniature model(GetParam(), size, options);
    expect_the_same(answers_of(*model.engine), expected_);
    EXPECT_EQ(model.engine->stats().disk.pages_read > 0, is_restart);
    EXPECT_GT(DraftStats::total(model.engine->stats().draft.accepted), 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Miniatures, Stored,
                         ::testing::Values("llama", "gemma4", "qwen35", "glm5", "minimax-m3",
                                           "qwen4"));

TEST(Neighbours, DivideCoresInTheOrderOfTheirNodes) {
  const std::vector<Core> cores{{0, {0, 4}}, {1, {1, 5}}, {0, {2, 6}}, {1, {3, 7}}};
  EXPECT_THAT(cpus_of(part_of(cores, 0, 2)), ::testing::ElementsAre(0, 2, 4, 6));
  EXPECT_THAT(cpus_of(part_of(cores, 1, 2)), ::testing::ElementsAre(1, 3, 5, 7));
  for (int index = 0; index < 6; ++index) EXPECT_EQ(part_of(cores, index, 6).size(), 1);
}

}  // namespace
}  // namespace tandem
