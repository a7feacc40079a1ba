#pragma once

#include <cstdint>

// The interface of libtandem-mpi.so. MPI lives in that module so that the program can start without
// it. The two are built together, so this is not a stable ABI.
struct TandemRanks {
  int rank;
  int size;
  // These all-reduce: on every rank, each value becomes its sum over all the ranks.
  void (*sum_floats)(float* values, int64_t count);
  void (*sum_doubles)(double* values, int64_t count);
  void (*leave)();
};

// Starts MPI. Call it only once, and make every later call from the same thread.
extern "C" __attribute__((visibility("default"))) TandemRanks tandem_join_ranks();
