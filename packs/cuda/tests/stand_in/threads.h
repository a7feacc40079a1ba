#pragma once

// Runs a grid's threads as fibers on the calling thread. A thread runs until it has to wait for
// others. The order of threads reverses from block to block, so a missing barrier gives a wrong
// result.

#include <vector_types.h>

#include <array>
#include <cstdint>
#include <functional>

namespace stand_in {

inline constexpr unsigned kLanes = 32;

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

// A block must have one axis, and a whole number of warps.
void run_grid(dim3 grid, dim3 block, const std::function<void()>& thread);

// These are barriers. It is a fault unless all threads arrive at the same source line. meet_warp()
// returns each lane's value.
void meet_block(int line);
const std::array<uint32_t, kLanes>& meet_warp(unsigned mask, uint32_t value, int line);

// Aborts on a mistake that would make a real device hang or silently compute the wrong result.
[[noreturn]] void fault(const char* message);

}  // namespace stand_in
