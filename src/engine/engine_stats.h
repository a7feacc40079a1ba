#pragma once

#include <array>
#include <cstdint>
#include <numeric>

#include "engine/generator.h"

namespace tandem {

// Counters are totals since startup. A request with `n` choices counts as `n` sequences.
struct SchedulerStats {
  int running = 0;  // Sequences that the scheduler has admitted.
  int waiting = 0;
  int pages = 0;
  int held_pages = 0;    // Pages that running sequences hold.
  int cached_pages = 0;  // Pages kept in the prefix cache until they are evicted.
  uint64_t preemptions = 0;
  uint64_t computed_tokens = 0;  // Rows that went through the model, including draft tokens.
};

struct DiskStats {
  uint64_t bytes = 0;  // The folder's current size.
  uint64_t pages_read = 0;
  uint64_t pages_written = 0;
  uint64_t read_failures = 0;   // Damaged or missing files.
  uint64_t write_failures = 0;  // Pages that the disk refused or was too slow for.
};

inline constexpr int kMostDraftTokens = 15;  // The limit for one sequence in one step.

struct DraftStats {
  using ByPosition = std::array<uint64_t, kMostDraftTokens>;

  uint64_t steps = 0;  // How often a sequence had draft tokens verified.
  ByPosition checked{};
  ByPosition accepted{};
  uint64_t accepted_branches = 0;  // These are among the accepted ones.

  static uint64_t total(const ByPosition& counts) {
    return std::reduce(counts.begin(), counts.end());
  }
};

struct EngineStats {
  SchedulerStats scheduler;
  DiskStats disk;
  DraftStats draft;
  uint64_t prompt_tokens = 0;  // Counts only sequences whose prefill has finished.
  uint64_t cached_tokens = 0;  // The part of prompt_tokens that came from memory or disk.
  uint64_t output_tokens = 0;
  uint64_t adapted_tokens = 0;  // Tokens that went through the model with a LoRA adapter.
  uint64_t replayed_steps = 0;
  uint64_t eager_steps = 0;
  uint64_t skipped_keys = 0;  // Positions that sparse attention left out, summed over its layers.
  uint64_t expert_hits = 0;   // These two count only if experts are read as they are needed.
  uint64_t expert_misses = 0;
  uint64_t encoded_images = 0;
  uint64_t encoded_tiles = 0;
  uint64_t tower_bytes = 0;  // This is 0 until the first image.
};

// Receives latencies as they are measured, on the engine's thread.
class EngineObserver {
 public:
  virtual ~EngineObserver() = default;
  virtual void first_token(double seconds_since_arrival) = 0;
  virtual void next_token(double seconds_since_last) = 0;
  virtual void finished(const GenerationSummary& summary) = 0;
};

}  // namespace tandem
