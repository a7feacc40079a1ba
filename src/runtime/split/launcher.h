#pragma once

#include <memory>
#include <optional>

#include "mpi/ranks_module.h"
#include "runtime/split/ranks.h"

// The ranks that Open MPI's mpirun has started. A process may join them only once.
namespace tandem {

struct Launch {
  int rank;
  int size;
};

// Returns nothing unless the environment says that mpirun started this process.
std::optional<Launch> find_launch();

// Loads MPI and starts it.
TandemRanks join_launcher();

// Joins the ranks, for one model that they hold between them.
std::unique_ptr<Ranks> join_model_ranks();

}  // namespace tandem
