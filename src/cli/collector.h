#pragma once

#include "cli/flags/engine_flags.h"
#include "train/data/collect.h"

namespace tandem::cli {

// Throws a UsageError if the flags ask for a draft model, whose taps would clash with the data's.
void keep_only_lookup(DraftOptions& draft);

struct CollectorRequest {
  const Checkpoint& checkpoint;
  std::string name;
  std::vector<int> taps;  // Empty means the folder's, or else the default ones.
  size_t longest_prompt;
  EngineOptions engine;
};

// Makes or checks the data folder, fills in `options.info`, and loads the engine that collects.
std::unique_ptr<Engine> load_collector(EngineHost& host, CollectorRequest request,
                                       train::CollectOptions& options);

}  // namespace tandem::cli
