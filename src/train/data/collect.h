#pragma once

#include <atomic>

#include "engine/engine.h"
#include "train/data/dataset.h"
#include "train/data/prompts.h"

namespace tandem::train {

struct CollectOptions {
  std::filesystem::path folder;
  DatasetInfo info;
  GenerationRequest request;  // Every prompt uses it, with the prompt's index added to the seed.
  int batch = 1;
  std::optional<double> seconds;  // No prompt is started after this long.
  // No prompt is started whose sample might take the folder past this size. Only a caller that adds
  // prompts as it goes sets it.
  std::optional<uint64_t> most_bytes;
  const std::atomic<bool>* interrupted = nullptr;
};

struct CollectResult {
  int64_t samples = 0;  // The samples in the folder now.
  int64_t resumed = 0;  // How many of them were there before this run.
  int64_t tokens = 0;
  int64_t reply_tokens = 0;
  int64_t cut_off = 0;   // New replies that reached the limit on tokens.
  bool is_full = false;  // True if `most_bytes` left prompts unanswered.
};

// Writes a sample for each prompt that has none yet. The engine's taps must be those of `info`, and
// then its last layer.
CollectResult collect(Engine& engine, std::span<const FilePrompt> prompts,
                      const CollectOptions& options);

}  // namespace tandem::train
