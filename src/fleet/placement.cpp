#include "fleet/placement.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

namespace tandem::fleet {
namespace {

enum class Packing : uint8_t { spread, tight };

struct Assignment {
  std::vector<std::vector<Core>> cores;
  int straddlers = 0;
};

Assignment assign(const std::vector<Core>& cores, std::span<const CoreRequest> requests,
                  Packing packing) {
  std::map<int, std::vector<Core>> free;  // The free cores, by NUMA node.
  for (const Core& core : cores) free[core.node].push_back(core);
  std::vector<size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](size_t i) {
    const bool goes_home = packing == Packing::spread && requests[i].home;
    return std::tuple(goes_home, requests[i].count, order.size() - i);
  });

  Assignment result{std::vector<std::vector<Core>>(requests.size())};
  auto left = std::ssize(cores);
  for (const size_t i : order) {
    const CoreRequest& request = requests[i];
    if (request.count > left) continue;
    left -= request.count;
    for (int64_t lacking = request.count; lacking > 0;) {
      auto& node = std::ranges::max_element(free, {}, [&](const auto& entry) {
                     const auto room = std::ssize(entry.second);
                     if (room < lacking) return std::tuple(false, false, room);
                     if (packing == Packing::tight) return std::tuple(true, false, -room);
                     return std::tuple(true, entry.first == request.home, room);
                   })->second;
      const auto end = node.begin() + std::min(lacking, std::ssize(node));
      lacking -= end - node.begin();
      result.straddlers += lacking > 0 ? 1 : 0;
      result.cores[i].insert(result.cores[i].end(), node.begin(), end);
      node.erase(node.begin(), end);
    }
  }
  return result;
}

}  // namespace

std::vector<std::vector<Core>> assign_cores(const std::vector<Core>& cores,
                                            std::span<const CoreRequest> requests) {
  // Spreading uses every node's memory bandwidth, but may leave gaps that no worker fits.
  const Assignment spread = assign(cores, requests, Packing::spread);
  const Assignment tight = assign(cores, requests, Packing::tight);
  return tight.straddlers < spread.straddlers ? tight.cores : spread.cores;
}

std::vector<RankCores> place_workers(const std::vector<Core>& cores,
                                     std::span<const WorkerRequest> workers) {
  std::vector<CoreRequest> requests;
  for (const WorkerRequest& worker : workers) {
    for (int rank = 0; rank < worker.ranks; ++rank) {
      requests.push_back({worker.cores});
      if (!worker.homes.empty()) requests.back().home = worker.homes[rank];
    }
  }
  const RankCores assigned = assign_cores(cores, requests);
  std::vector<RankCores> placed;
  auto next = assigned.begin();
  for (const WorkerRequest& worker : workers) {
    RankCores& ranks = placed.emplace_back(next, next + worker.ranks);
    next += worker.ranks;
    if (std::ranges::any_of(ranks, [](const auto& own) { return own.empty(); })) ranks.clear();
    // While they load, the ranks divide the worker's CPUs in order, and allocate their memory
    // there.
    std::ranges::sort(ranks, {}, [](const std::vector<Core>& own) {
      return std::tuple(own.front().node, own.front().cpus.front());
    });
  }
  return placed;
}

}  // namespace tandem::fleet
