#include "engine/memory_plan.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/engine_loop.h"
#include "formats/safetensors.h"

namespace tandem {
namespace {

uint64_t estimate_head_bytes(const EngineOptions& options, const Pack& pack) {
  const auto& head = options.draft.head;
  return head ? head->weight_policy(options.model.weights, pack).bytes(head->weights()) : 0;
}

}  // namespace

int longest_context(const StateLayout& state, int most, uint64_t kv_memory) {
  const auto fits = [&](int pages) {
    return static_cast<uint64_t>(
               pages_to_run(state.groups(), std::min(most, pages * kPagePositions), kStepRows) *
               state.page_bytes()) <= kv_memory;
  };
  const auto counts = std::views::iota(1, pages_for(most) + 1);
  const auto pages = std::ranges::partition_point(counts, fits) - counts.begin();
  return std::min(most, static_cast<int>(pages) * kPagePositions);
}

uint64_t estimate_kv_bytes(const Checkpoint& checkpoint, const EngineOptions& options,
                           const Pack& pack, int states) {
  constexpr int kLongestUsualContext = 32'768;
  const auto tokens = static_cast<int>(std::min<int64_t>(
      options.max_model_len.value_or(std::min(kLongestUsualContext, checkpoint.usual_context())),
      checkpoint.info().context_length));
  const StateLayout state = state_layout_of(checkpoint, kv_type(options.model, pack));
  const int64_t pages_of_a_state =
      std::ranges::count(state.groups(), CacheGroup::Kind::state, &CacheGroup::kind);
  return (pages_to_run(state.groups(), tokens, kStepRows) + 1 + states * pages_of_a_state) *
         state.page_bytes();
}

std::optional<uint64_t> estimate_welcome_head_bytes(const Checkpoint& checkpoint,
                                                    const EngineOptions& options,
                                                    const Pack& pack) {
  const DraftOptions& draft = options.draft;
  if (!draft.head || draft.head_wish != DraftOptions::HeadWish::welcome || !pack.is_standard())
    return std::nullopt;
  const uint64_t weights = estimate_head_bytes(options, pack);
  if (draft.head->shares_cache()) return weights;
  // Its own keys and values make each page larger, and at most double it.
  if (!options.kv_memory) return weights + estimate_kv_bytes(checkpoint, options, pack, 0);
  return options.max_model_len ? std::nullopt : std::optional(weights);
}

uint64_t estimate_draft_bytes(const EngineOptions& options, const Pack& pack) {
  if (options.draft.head_wish == DraftOptions::HeadWish::required)
    return estimate_head_bytes(options, pack);
  const std::optional<std::filesystem::path>& path = options.draft.path;
  if (!path) return 0;
  if (!DraftCheckpoint::is_at(*path))
    return estimate_weight_bytes(*Checkpoint::open(*path), options.model.weights, pack);
  std::error_code error;
  const uint64_t bytes = std::filesystem::file_size(*path / kSafetensorsFile, error);
  return error ? 0 : bytes;  // Loading it reports the fault.
}

uint64_t estimate_sight_bytes(const EngineOptions& options, const Pack& pack) {
  const auto& tower = options.sight.tower;
  if (!tower) return 0;
  return tower->estimate_bytes(options.model.weights, pack) + vision::ImageEncoder::kKeptBytes;
}

uint64_t memory_for_pages(const Pack& pack, uint64_t budget) {
  const std::optional<tandem_device_info> info = pack.describe_device();
  if (!info) return budget;
  // The margin is for CUDA graphs, and for kernels that are loaded on first use.
  const int64_t margin = std::min(info->total_bytes / 16, int64_t{512} << 20);
  return std::min<uint64_t>(budget, std::max<int64_t>(info->free_bytes - margin, 0));
}

int fit_context(int usual, std::optional<int64_t> max_model_len, const StateLayout& state,
                uint64_t kv_memory) {
  const auto wanted = static_cast<int>(max_model_len.value_or(usual));
  const auto bytes_for = [&](int tokens) -> uint64_t {
    return pages_to_run(state.groups(), tokens, kStepRows) * state.page_bytes();
  };
  if (bytes_for(wanted) <= kv_memory) return wanted;
  const int room = longest_context(state, wanted, kv_memory);
  const std::string shortage =
      fmt::format("{} of KV memory holds {} tokens, and a context of {} needs {}",
                  format_bytes(kv_memory), room, wanted, format_bytes(bytes_for(wanted)));
  if (max_model_len || room == 0) {
    fail("{}. Raise --kv-memory or lower --max-model-len.", shortage);
  }
  log::warn("{}, so the context is limited to {} tokens.", shortage, room);
  return room;
}

int count_pages(const EngineOptions& options, int context_length, const StateLayout& state,
                uint64_t memory_left) {
  const uint64_t page_bytes = state.page_bytes();
  const uint64_t least = pages_to_run(state.groups(), context_length, kStepRows);
  // This many pages keep everything that each sequence leaves in the prefix cache.
  const uint64_t most = (pages_to_run(state.groups(), context_length, context_length) +
                         pages_for_snapshots(state.groups())) *
                        options.max_sequences;
  const uint64_t pages = options.kv_memory ? *options.kv_memory / page_bytes
                                           : std::clamp(memory_left / 2 / page_bytes, least, most);
  return static_cast<int>(std::min<uint64_t>(pages, std::numeric_limits<PageId>::max()));
}

}  // namespace tandem
