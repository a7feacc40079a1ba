#pragma once

#include "bench/harness.h"
#include "train/trainer.h"

namespace tandem::bench {

// Steps the trainer at a constant rate, and reads only the profile records of its log.
Json bench_train(train::Trainer& trainer, const train::Ranks& ranks, const Device& device,
                 StepCounts counts);

std::string describe_train_result(const Json& result);

}  // namespace tandem::bench
