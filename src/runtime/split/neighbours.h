#pragma once

#include <optional>
#include <vector>

#include "base/machine.h"
#include "runtime/split/ranks.h"

// How the ranks on one host divide it between them. Both calls that bind must come before the first
// use of this_machine().
namespace tandem {

// mpirun binds each of one or two ranks to a single core, which suits programs of one thread. This
// undoes that, unless the user chose a binding or wants one thread.
void widen_default_binding(std::optional<int64_t> threads);

// Returns part `index` of `parts`. Neighbouring parts stay in one NUMA node where they can.
std::vector<Core> part_of(std::vector<Core> cores, int index, int parts);

// Ranks that have the same host and the same CPUs each bind to a part of them. Every rank must call
// it. Returns how many ranks this host has.
int divide_host(Ranks& ranks);

}  // namespace tandem
