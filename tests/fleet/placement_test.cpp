#include "fleet/placement.h"

#include <gmock/gmock.h>

#include <set>

namespace tandem::fleet {
namespace {

using Nodes = std::vector<std::vector<int>>;

std::vector<Core> cores_on(const std::vector<int>& node_sizes) {
  std::vector<Core> cores;
  for (int node = 0; node < std::ssize(node_sizes); ++node) {
    for (int i = 0; i < node_sizes[node]; ++i) cores.push_back({node, {100 * node + i}});
  }
  return cores;
}

// The node of each core that each request gets, on nodes with these numbers of cores.
Nodes place(const std::vector<int>& node_sizes, const std::vector<CoreRequest>& requests) {
  Nodes nodes;
  std::set<int> taken;
  for (const std::vector<Core>& share : assign_cores(cores_on(node_sizes), requests)) {
    nodes.emplace_back();
    for (const Core& core : share) {
      nodes.back().push_back(core.node);
      EXPECT_TRUE(taken.insert(core.cpus.front()).second);
    }
  }
  return nodes;
}

TEST(Placement, SpreadsWorkersOverNodes) {
  EXPECT_EQ(place({4, 4}, {{2}, {0}, {2}}), (Nodes{{0, 0}, {}, {1, 1}}));
}

TEST(Placement, PacksWorkersWhereSpreadingWouldSplitOne) {
  EXPECT_EQ(place({4, 3}, {{2}, {3}, {2}}), (Nodes{{0, 0}, {1, 1, 1}, {0, 0}}));
}

TEST(Placement, KeepsARunningWorkerBesideItsMemory) {
  EXPECT_EQ(place({4, 4}, {{2, 1}}), (Nodes{{1, 1}}));
}

TEST(Placement, DoesNotLetANewWorkerCrowdOutARunningOne) {
  EXPECT_EQ(place({2, 2}, {{2}, {2, 0}}), (Nodes{{1, 1}, {0, 0}}));
}

TEST(Placement, SpansNodesOnlyWhenNoneHasRoom) {
  EXPECT_EQ(place({2, 2}, {{3}}), (Nodes{{0, 0, 1}}));
}

TEST(Placement, GivesNothingToAWorkerForWhichTooFewAreLeft) {
  EXPECT_EQ(place({3}, {{2}, {2}, {1}}), (Nodes{{0, 0}, {}, {0}}));
}

// The CPUs of each rank of each worker. A CPU's hundreds are its node.
std::vector<Nodes> place_ranks(const std::vector<int>& node_sizes,
                               const std::vector<WorkerRequest>& workers) {
  std::vector<Nodes> placed;
  for (const RankCores& ranks : place_workers(cores_on(node_sizes), workers)) {
    placed.emplace_back();
    for (const std::vector<Core>& own : ranks) placed.back().push_back(cpus_of(own));
  }
  return placed;
}

TEST(Placement, GivesEachRankANodeOfItsOwnInOrder) {
  EXPECT_EQ(place_ranks({3, 4}, {{2, 2, {}}}), (std::vector<Nodes>{{{0, 1}, {100, 101}}}));
}

TEST(Placement, KeepsRunningRanksBesideTheirMemory) {
  EXPECT_EQ(place_ranks({2, 2}, {{1, 1, {}}, {1, 2, {1, 1}}}),
            (std::vector<Nodes>{{{0}}, {{100}, {101}}}));
}

TEST(Placement, GivesNothingToAWorkerUnlessEveryRankFits) {
  EXPECT_EQ(place_ranks({3}, {{2, 2, {}}, {1, 1, {}}}), (std::vector<Nodes>{{}, {{2}}}));
}

}  // namespace
}  // namespace tandem::fleet
