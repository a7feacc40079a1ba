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

}  // namespace

TandemRanks tandem_join_ranks() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  TandemRanks ranks{0, 1, sum<float>, sum<double>, [] { MPI_Finalize(); }};
  MPI_Comm_rank(MPI_COMM_WORLD, &ranks.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks.size);
  return ranks;
}
