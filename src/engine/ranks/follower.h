#pragma once

#include <functional>

#include "models/load_model.h"

namespace tandem::ranks {

// The whole work of any rank but 0: it loads its share of the model, and runs the leader's steps
// until it is told to stop. It calls `open` only once rank 0 has opened the model.
void follow(const std::function<std::unique_ptr<Checkpoint>()>& open, const Device& device,
            uint64_t memory_budget);

}  // namespace tandem::ranks
