#pragma once

// A grid's threads, as fibers on the calling thread. A thread runs until it has to meet others, and
// the order of threads turns round from block to block, so a missing barrier gives a wrong result.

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

// Blocks have one axis, and whole warps.
void run_grid(dim3 grid, dim3 block, const std::function<void()>& thread);

// All must come to the same line, or it is a fault. The second gives each lane's value.
void meet_block(int line);
const std::array<uint32_t, kLanes>& meet_warp(unsigned mask, uint32_t value, int line);

// For what a device would do wrong in silence, or hang on.
[[noreturn]] void fault(const char* message);

}  // namespace stand_in
