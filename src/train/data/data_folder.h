#pragma once

#include "engine/engine.h"
#include "train/data/dataset.h"

namespace tandem::train {

// What `draft collect` is asked to make.
struct DataRequest {
  const Checkpoint& target;
  std::string name;       // The model's name, as the user gave it.
  std::vector<int> taps;  // Empty means the folder's taps, or else the default ones.
  const GenerationRequest& generation;
  const EngineOptions& engine;  // Without a `kv` of its own, it must go on with the folder's.
  const Pack& pack;
};

// Makes the folder, or checks that its samples came from the same weights and settings.
DatasetInfo prepare_folder(const std::filesystem::path& folder, const DataRequest& request);

}  // namespace tandem::train
