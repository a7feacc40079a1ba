#include "threads.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <optional>

namespace stand_in {

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace {

constexpr size_t kStackBytes = size_t{256} << 10;

struct Stop {
  enum class Kind : uint8_t { end, warp, block };

  Kind kind;
  int line;

  bool operator==(const Stop&) const = default;
};

// One fiber runs the thread with its index in every block, and is never unwound.
struct Thread {
  boost::context::fiber fiber;
  boost::context::fiber scheduler;
  Stop stop{};
};

std::deque<Thread>& threads = *new std::deque<Thread>;
Thread* current = nullptr;
const std::function<void()>* body = nullptr;
bool backwards = false;
// The values that the running warp exchanges. Its lanes read those of the last shuffle while they
// offer those of the next.
std::array<uint32_t, kLanes> offered;
std::array<uint32_t, kLanes> exchanged;

void stop_at(Stop stop) {
  Thread& self = *current;
  self.stop = stop;
  self.scheduler = std::move(self.scheduler).resume();
}

boost::context::fiber serve_threads(boost::context::fiber&& scheduler) {
  current->scheduler = std::move(scheduler);
  for (;;) {
    (*body)();
    stop_at({Stop::Kind::end, 0});
  }
}

unsigned in_turn(unsigned index, unsigned count) { return backwards ? count - 1 - index : index; }

// Runs a warp up to the block's next barrier, or to its end.
Stop run_warp(unsigned warp) {
  for (;; exchanged = offered) {
    std::optional<Stop> stop;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      threadIdx = {warp * kLanes + in_turn(lane, kLanes), 0, 0};
      current = &threads[threadIdx.x];
      current->fiber = std::move(current->fiber).resume();
      if (stop && *stop != current->stop) fault("the lanes of a warp wait at different places");
      stop = current->stop;
    }
    if (stop->kind != Stop::Kind::warp) return *stop;
  }
}

void run_block() {
  const unsigned warps = blockDim.x / kLanes;
  for (std::optional<Stop> stop;; stop.reset()) {
    for (unsigned warp = 0; warp < warps; ++warp) {
      const Stop own = run_warp(in_turn(warp, warps));
      if (stop && *stop != own) fault("the warps of a block wait at different barriers");
      stop = own;
    }
    if (stop->kind == Stop::Kind::end) return;
  }
}

}  // namespace

void run_grid(dim3 grid, dim3 block, const std::function<void()>& thread) {
  if (block.x % kLanes != 0 || block.y * block.z != 1) fault("a block is not a line of warps");
  while (threads.size() < block.x) {
    threads.emplace_back().fiber = boost::context::fiber(
        std::allocator_arg, boost::context::protected_fixedsize_stack(kStackBytes), serve_threads);
  }
  gridDim = grid;
  blockDim = block;
  body = &thread;
  const unsigned blocks = grid.x * grid.y * grid.z;
  for (unsigned block_index = 0; block_index < blocks; ++block_index) {
    blockIdx = {block_index % grid.x, block_index / grid.x % grid.y, block_index / grid.x / grid.y};
    backwards = (blockIdx.x + blockIdx.y + blockIdx.z) % 2 == 1;
    run_block();
  }
}

void meet_block(int line) { stop_at({Stop::Kind::block, line}); }

const std::array<uint32_t, kLanes>& meet_warp(unsigned mask, uint32_t value, int line) {
  if (mask != ~0U) fault("only whole warps are emulated");
  offered[threadIdx.x % kLanes] = value;
  stop_at({Stop::Kind::warp, line});
  return exchanged;
}

void fault(const char* message) {
  std::fprintf(stderr, "fault on the emulated device: %s\n", message);
  std::abort();
}

}  // namespace stand_in
