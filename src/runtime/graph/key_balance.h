#pragma once

#include "runtime/graph/graph.h"

namespace tandem {

// Some models' keys have channels that are many times larger than the rest, and would leave those
// few of their eight bits. Dividing a channel of the keys and multiplying that of the queries keeps
// every score. This gives each layer of TANDEM_ROTATED_Q8 the divisors that make the two alike in
// size, which is when rounding them costs least. The sizes come from the weights, so the graph's
// vectors must be in host memory.
void balance_keys(Graph& graph, WeightStore& store);

}  // namespace tandem
