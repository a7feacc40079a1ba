#pragma once

#include <memory>
#include <span>
#include <string>

#include "engine/kv_cache/sequence_state.h"
#include "engine/speculative/draft_tokens.h"
#include "models/draft/checkpoint.h"
#include "models/load_model.h"

namespace tandem {

// A model that guesses for another. Its state lies in the target's pages, after the target's own,
// so it is cached, saved and sent with them. Only the engine's thread calls it.
class Drafter {
 public:
  // One sequence's rows in a pass, which start at its first position that is not computed.
  struct SequenceRows {
    const SequenceState* state;
    DraftTokens* drafted;
    std::span<const TokenId> tokens;
  };

  struct Traits {
    std::string description;
    uint64_t weight_bytes = 0;
    const StateLayout* state = nullptr;   // The target's and its own together.
    std::string identity;                 // Differs if its state would.
    std::span<const TokenId> vocabulary;  // For each logit. Empty if it is the target's.
    // Each pass adds one guess, or else there is a single pass, over a block of this many rows...
    int block_rows = 0;
    int tokens_per_pass = 1;  // ...which gives this many.
  };

  virtual ~Drafter() = default;
  [[nodiscard]] const Traits& traits() const { return traits_; }

  // After the target has computed `step`, brings the draft's state up to the same positions.
  // `batch` is for its use.
  virtual void follow(std::span<const SequenceRows> step, std::span<const Rows> taps,
                      Batch& batch) = 0;

  // For a sequence with only its newest token left to compute.
  [[nodiscard]] virtual bool can_draft(const SequenceState& state,
                                       const DraftTokens& drafted) const = 0;

  // Logits for what follows each stream's `tokens`: the newest, and the guesses so far, of which
  // all have as many. It writes in their pages, past what is computed.
  virtual Rows extend(std::span<const SequenceRows> streams, Batch& batch) = 0;

 protected:
  Traits traits_;
};

// `target` has been loaded with the checkpoint's taps, and outlives the drafter.
std::unique_ptr<Drafter> load_trained_drafter(const DraftCheckpoint& draft,
                                              const Checkpoint& target_file, const Model& target,
                                              const ModelOptions& options, const Device& device);

// A language model with the target's tokenizer.
std::unique_ptr<Drafter> load_model_drafter(const Checkpoint& draft, const Model& target,
                                            ModelOptions options, const Device& device);

}  // namespace tandem
