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
  // The first gives every rank the values of `root`. The second gives their sums to `root` alone.
  void (*broadcast)(float* values, int64_t count, int root);
  void (*sum_at)(float* values, int64_t count, int root);
  // Starts to send or receive fewer than 2^31 bytes. The request lasts until it is found to be
  // done.
  void* (*start_transfer)(int rank, int tag, bool sends, void* bytes, int64_t count);
  bool (*is_done)(void* request);
  void (*leave)();
};

// Starts MPI. Call it only once, make one later call at a time, and leave on the same thread.
extern "C" __attribute__((visibility("default"))) TandemRanks tandem_join_ranks();
