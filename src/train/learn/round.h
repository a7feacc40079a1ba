#pragma once

#include "train/learn/learn_folder.h"

namespace tandem::train {

// Tells whether there is enough to gain from another round.
bool round_is_due(const Learning& learning, const LearnFolder::Stock& stock);

// Trains the folder's draft further, and replaces it if the held-out samples say that the result is
// faster.
Round run_round(const LearnFolder& folder, const Learning& learning,
                const LearnFolder::Stock& stock, const Device& device);

}  // namespace tandem::train
