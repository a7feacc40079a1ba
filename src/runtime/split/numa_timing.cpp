#include "runtime/split/numa_timing.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "runtime/exec/plan.h"
#include "runtime/graph/recorder.h"

namespace tandem {
namespace {

double time_chain(const Device& device, const Sharding& sharding, int64_t width, int64_t matmuls) {
  WeightStore store(device.packs, *device.pool, sharding);
  const auto zeros = [](int64_t /*row*/, const IntRow& /*out*/) {};
  Recorder g;
  Value x = g.input(width);
  for (int64_t i = 0; i < matmuls; ++i)
    x = g.linear(x, {&store.add_matrix(DType::q8_0, width, width, zeros)});
  g.offer(Capability::hidden_states, g.output_rows(x));
  Plan plan({device.packs, device.pool}, std::move(g).finish(), Capability::hidden_states, 1);
  Batch batch({}, 0);
  batch.add_whole(std::array<TokenId, 1>{}, 1, 0, 1);

  std::array<double, 9> seconds{};
  for (double& taken : seconds) {
    plan.feed(0, 0, std::vector<float>(width));
    const auto start = std::chrono::steady_clock::now();
    plan.replay(batch);
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

}  // namespace

NumaTiming time_numa(const Device& device, double token_bytes, int matmuls) {
  constexpr int64_t kMostBytes = int64_t{512} << 20;
  const auto side = static_cast<int64_t>(std::sqrt(token_bytes / matmuls));
  const int64_t width = round_up(std::clamp<int64_t>(side, 128, 8192), TANDEM_ROTATED_BLOCK);
  const int64_t count = std::min<int64_t>(matmuls, kMostBytes / (width * width));
  return {time_chain(device, {device.pool->node_threads(), std::nullopt}, width, count),
          time_chain(device, {}, width, count)};
}

}  // namespace tandem
