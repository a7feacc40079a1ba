#pragma once

#include <sys/types.h>

#include <vector>

#include "fleet/process.h"

// Runs the ranks of one worker on this machine, with Open MPI's mpirun.
namespace tandem::fleet {

// Throws unless mpirun is on PATH.
void require_mpirun();

// Returns a spec that runs the program of `spec` as `ranks` processes. They inherit its environment
// and its CPUs, but no descriptor. Their standard output comes out of the lifeline.
Process::Spec under_mpirun(Process::Spec spec, int ranks);

// Returns the process of each rank below `ancestor`, or 0 for a rank that is not running.
std::vector<pid_t> find_ranks(pid_t ancestor, int ranks);

}  // namespace tandem::fleet
