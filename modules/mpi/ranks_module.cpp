#include "ranks_module.h"

#include <mpi.h>

#include <algorithm>

namespace {

// By MPI's default error handler, a failure ends the whole job, so no result is checked.
template <class Value>
void sum(Value* values, int64_t count) {
  constexpr int64_t kMostAtOnce = int64_t{1} << 24;
  for (int64_t at = 0; at < count; at += kMostAtOnce) {
    MPI_Allreduce(MPI_IN_PLACE, values + at, static_cast<int>(std::min(kMostAtOnce, count - at)),
                  sizeof(Value) == sizeof(float) ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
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
  TandemRanks ranks{0, 1, sum<float>, sum<double>, start_transfer, is_done, [] { MPI_Finalize(); }};
  MPI_Comm_rank(MPI_COMM_WORLD, &ranks.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks.size);
  return ranks;
}
