#include "ranks_module.h"

#include <mpi.h>

#include <algorithm>

namespace {

// MPI counts in `int`. By its default error handler, a failure ends the whole job, so no result is
// checked.
void in_parts(auto* values, int64_t count, const auto& call) {
  constexpr int64_t kMostAtOnce = int64_t{1} << 24;
  for (int64_t at = 0; at < count; at += kMostAtOnce)
    call(values + at, static_cast<int>(std::min(kMostAtOnce, count - at)));
}

template <class Value>
void sum(Value* values, int64_t count) {
  in_parts(values, count, [](Value* part, int size) {
    MPI_Allreduce(MPI_IN_PLACE, part, size, sizeof(Value) == sizeof(float) ? MPI_FLOAT : MPI_DOUBLE,
                  MPI_SUM, MPI_COMM_WORLD);
  });
}

void broadcast(float* values, int64_t count, int root) {
  in_parts(values, count,
           [&](float* part, int size) { MPI_Bcast(part, size, MPI_FLOAT, root, MPI_COMM_WORLD); });
}

void sum_at(float* values, int64_t count, int root) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  in_parts(values, count, [&](float* part, int size) {
    MPI_Reduce(rank == root ? MPI_IN_PLACE : part, rank == root ? part : nullptr, size, MPI_FLOAT,
               MPI_SUM, root, MPI_COMM_WORLD);
  });
}

void* start_transfer(int rank, int tag, bool sends, void* bytes, int64_t count) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (sends) {
    MPI_Isend(bytes, static_cast<int>(count), MPI_BYTE, rank, tag, MPI_COMM_WORLD, &request);
  } else {
    MPI_Irecv(bytes, static_cast<int>(count), MPI_BYTE, rank, tag, MPI_COMM_WORLD, &request);
  }
  return request;
}

bool is_done(void* started) {
  auto* request = static_cast<MPI_Request>(started);
  int done = 0;
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  return done != 0;
}

}  // namespace

TandemRanks tandem_join_ranks() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  TandemRanks ranks{0,
                    1,
                    sum<float>,
                    sum<double>,
                    broadcast,
                    sum_at,
                    start_transfer,
                    is_done,
                    [] { MPI_Finalize(); }};
  MPI_Comm_rank(MPI_COMM_WORLD, &ranks.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks.size);
  return ranks;
}
