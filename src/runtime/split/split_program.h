#pragma once

#include "runtime/graph/program.h"
#include "runtime/split/ranks.h"

namespace tandem {

// Returns the part of a program that this rank runs, or all of it if `ranks` is null.
//
// Each rank has room for whole values, and computes the columns of its shards and its heads. A
// value is gathered unless every rank goes on to read only the columns that it computed itself.
Program split_among(const Ranks* ranks, Program program);

}  // namespace tandem
