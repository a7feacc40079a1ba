#pragma once

#include <memory>
#include <span>
#include <string>

#include "engine/kv_cache/sequence_state.h"
#include "engine/speculative/draft_tokens.h"
#include "models/draft/checkpoint.h"
#include "models/draft/head.h"

namespace tandem {

// A model that proposes draft tokens for a target model. Its state lies in the target's pages,
// after the target's own, so it is cached, saved and sent with them. Only the engine's thread calls
// it.
class Drafter {
 public:
  // One sequence's rows in a pass. They start at its first position that is not yet computed.
  struct SequenceRows {
    const SequenceState* state;
    DraftTokens* drafted;
    std::span<const TokenId> tokens;
  };

  struct Traits {
    std::string description;
    uint64_t weight_bytes = 0;
    const StateLayout* state = nullptr;  // Covers both the target's state and the draft's.
    // It differs between drafts whose states would differ, and is empty for one that has none.
    std::string identity;
    size_t taps = 0;  // How many of the target's taps it reads.
    // Each logit's token. Empty if the vocabulary is the target's.
    std::span<const TokenId> vocabulary;
    // If 0, each pass adds one draft token. Otherwise there is a single pass, over a block of this
    // many rows.
    int block_rows = 0;
    int tokens_per_pass = 1;  // How many draft tokens one pass yields.
  };

  virtual ~Drafter() = default;
  [[nodiscard]] const Traits& traits() const { return traits_; }

  // Brings the draft's state up to the positions that the target has just computed in `step`.
  // `batch` is scratch space.
  virtual void follow(std::span<const SequenceRows> step, std::span<const Rows> taps,
                      Batch& batch) = 0;

  // The sequence must have only its newest token left to compute.
  [[nodiscard]] virtual bool can_draft(const SequenceState& state,
                                       const DraftTokens& drafted) const = 0;

  // Returns the logits that follow each sequence's `tokens`: its newest token and its draft tokens
  // so far. Every sequence has the same number. It writes to their pages, past the computed
  // positions.
  virtual Rows extend(std::span<const SequenceRows> streams, Batch& batch) = 0;

 protected:
  static void keep_draft_states(std::span<const SequenceRows> streams, const Rows& states) {
    for (int row = 0; row < states.count; ++row)
      streams[row].drafted->draft_state.assign(states[row].begin(), states[row].end());
  }

  Traits traits_;
};

// Runs a draft whose row joins a token with the state before it, as EAGLE-3's does. `owner` keeps
// the graphs alive.
std::unique_ptr<Drafter> make_chain_drafter(std::shared_ptr<const void> owner,
                                            const Graph& from_target, const Graph& from_draft,
                                            Drafter::Traits traits, const Device& device);

// `target` must have been loaded with the checkpoint's taps, and must outlive the drafter. A
// replaceable draft reads no state from a cached prefix, since another draft may have written it.
std::unique_ptr<Drafter> load_trained_drafter(const DraftCheckpoint& draft,
                                              const Checkpoint& target_file, const Model& target,
                                              const ModelOptions& options, const Device& device,
                                              bool is_replaceable = false);

// `target` must have been loaded with the tap kFinalState, and must outlive the drafter.
std::unique_ptr<Drafter> load_head_drafter(const PredictionHead& files,
                                           const Checkpoint& target_file, const Model& target,
                                           const ModelOptions& options, const Device& device);

// `draft` must be a language model with the target's tokenizer.
std::unique_ptr<Drafter> load_model_drafter(const Checkpoint& draft, const Model& target,
                                            ModelOptions options, const Device& device);

}  // namespace tandem
