#pragma once

#include "engine/engine.h"

// Estimates what an engine's parts take, and sizes its context and KV cache for what is left.
namespace tandem {

// Returns how many tokens of one sequence fit, up to `most`.
int longest_context(const StateLayout& state, int most, uint64_t kv_memory);

// Estimates the KV memory of one typical context, plus `states` more copies of any recurrent state.
uint64_t estimate_kv_bytes(const Checkpoint& checkpoint, const EngineOptions& options,
                           const Pack& pack, int states);

// Estimates the weights of the draft, if it must have one. Its path must be a local one.
uint64_t estimate_draft_bytes(const EngineOptions& options, const Pack& pack);
// Estimates what a head that is merely welcome adds. Returns nothing if the options rule it out.
std::optional<uint64_t> estimate_welcome_head_bytes(const Checkpoint& checkpoint,
                                                    const EngineOptions& options, const Pack& pack);

// Estimates all that reading images takes, if the model does.
uint64_t estimate_sight_bytes(const EngineOptions& options, const Pack& pack);

// A GPU allocates the whole KV cache up front, so the cache must fit in what the plans and other
// programs have left free.
uint64_t memory_for_pages(const Pack& pack, uint64_t budget);

// Returns the context to serve. One that was asked for and does not fit is an Error.
int fit_context(int usual, std::optional<int64_t> max_model_len, const StateLayout& state,
                uint64_t kv_memory);

int count_pages(const EngineOptions& options, int context_length, const StateLayout& state,
                uint64_t memory_left);

}  // namespace tandem
