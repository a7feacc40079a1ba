#pragma once

#include <cstdint>

// What libtandem-mpi.so gives the program, which so starts without MPI. They are built together.
struct TandemRanks {
  int rank;
  int size;
  // Each replaces the values, on every rank, by their sums over the ranks.
  void (*sum_floats)(float* values, int64_t count);
  void (*sum_doubles)(double* values, int64_t count);
  void (*leave)();
};

// Only once. The calls come from the same thread.
extern "C" __attribute__((visibility("default"))) TandemRanks tandem_join_ranks();
