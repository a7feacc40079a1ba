#include "runtime/streaming/expert_cache.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace tandem {

// Hands out the matrices of a list of experts in order, and keeps the next few being read.
class ExpertCache::ReadAhead {
 public:
  ReadAhead(const ExpertCache& cache, std::vector<int> experts)
      : cache_(cache), experts_(std::move(experts)) {
    start_more();
  }

  [[nodiscard]] bool next_is_ready() const {
    return reads_.front().wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  RowSource take() {
    RowSource source = reads_.front().get();
    reads_.pop_front();
    start_more();
    return source;
  }

 private:
  void start_more() {
    const size_t each = cache_.weights_.size();
    for (; started_ < experts_.size() * each && reads_.size() < ExpertReader::kExpertsAhead * each;
         ++started_)
      reads_.push_back(cache_.reader_.read(cache_.weights_[started_ % each]->streamed,
                                           experts_[started_ / each]));
  }

  const ExpertCache& cache_;
  std::vector<int> experts_;
  size_t started_ = 0;
  std::deque<std::future<RowSource>> reads_;
};

ExpertCache::ExpertCache(const Node& node, WeightStore& store, ExpertReader& reader,
                         ExpertReads& counts)
    : store_(store),
      reader_(reader),
      counts_(counts),
      slot_by_expert_(node.weights[0]->streamed->count, kNone),
      expert_by_slot_(node.weights[0]->streamed->slots, kNone),
      uses_(slot_by_expert_.size()),
      wave_(store.add_vector(uses_)) {
  std::ranges::copy_if(node.weights, std::back_inserter(weights_),
                       [](const Weight* weight) { return weight != nullptr; });
  std::vector<int> first(expert_by_slot_.size());
  std::iota(first.begin(), first.end(), 0);
  ReadAhead reads(*this, first);
  for (const int expert : first) load(reads, expert, expert);
}

// Returns the step's experts, in ascending order.
std::vector<int> ExpertCache::count_uses(const Call& call) {
  constexpr float kHalfLifeTokens = 256;
  const tandem_tensor& routes = *call.op.inputs[1];
  const int rows =
      (call.op.flags & TANDEM_OUTPUT_ROWS) != 0 ? call.step.output_rows : call.step.rows;
  const float fading = std::exp2(-static_cast<float>(rows) / kHalfLifeTokens);
  for (float& uses : uses_) uses = uses < 1e-6F ? 0 : uses * fading;
  std::vector<int> needed;
  for (int row = 0; row < rows; ++row) {
    const float* route =
        static_cast<const float*>(routes.data) + row * padded_width(routes.shape[1]);
    needed.insert(needed.end(), route, route + routes.shape[1] / 2);
  }
  for (const int expert : needed) uses_[expert] += 1;
  std::ranges::sort(needed);
  needed.erase(std::ranges::unique(needed).begin(), needed.end());
  return needed;
}

// Returns kNone if every slot holds one of the sorted experts `kept`.
int ExpertCache::least_used_slot(std::span<const int> kept) const {
  int best = kNone;
  for (int slot = 0; slot < std::ssize(expert_by_slot_); ++slot) {
    const int expert = expert_by_slot_[slot];
    if (expert == kNone) return slot;
    if (std::ranges::binary_search(kept, expert)) continue;
    if (best == kNone || uses_[expert] < uses_[expert_by_slot_[best]]) best = slot;
  }
  return best;
}

void ExpertCache::evict(int slot) {
  if (const int expert = std::exchange(expert_by_slot_[slot], kNone); expert != kNone)
    slot_by_expert_[expert] = kNone;
}

// If a read fails, the slot stays empty.
void ExpertCache::load(ReadAhead& reads, int expert, int slot) {
  evict(slot);
  for (const Weight* weight : weights_) store_.fill_slot(*weight, slot, reads.take());
  expert_by_slot_[slot] = expert;
  slot_by_expert_[expert] = slot;
}

void ExpertCache::run(const Call& call) {
  const std::vector<int> needed = count_uses(call);
  if (needed.empty()) return;
  const auto is_missing = [&](int expert) { return slot_by_expert_[expert] == kNone; };
  // The first that is missing needs a slot which no later one is in. The others can then use it
  // too.
  const auto first_missing = std::ranges::find_if(needed, is_missing);
  if (first_missing != needed.end() && least_used_slot({first_missing, needed.end()}) == kNone)
    evict(least_used_slot({}));
  std::vector<int> missing;
  std::ranges::copy_if(needed, std::back_inserter(missing), is_missing);
  counts_.misses += missing.size();
  counts_.hits += needed.size() - missing.size();
  ReadAhead reads(*this, std::move(missing));

  const tandem_tensor& sums = *call.op.outputs[0];
  const int rows =
      (call.op.flags & TANDEM_OUTPUT_ROWS) != 0 ? call.step.output_rows : call.step.rows;
  std::fill_n(static_cast<float*>(sums.data), rows * padded_width(sums.shape[1]), 0.0F);
  const std::span<float> wave(static_cast<float*>(wave_.data), uses_.size());
  std::ranges::fill(wave, kNone);
  const auto run_wave = [&] {
    if (std::ranges::max(wave) == kNone) return;
    call.run_kernel();
    std::ranges::fill(wave, kNone);
  };
  for (auto next = needed.begin(); next != needed.end(); ++next) {
    if (is_missing(*next)) {
      const int slot = least_used_slot({next, needed.end()});
      const int leaving = expert_by_slot_[slot];
      if (!reads.next_is_ready() || (leaving != kNone && wave[leaving] != kNone)) run_wave();
      load(reads, *next, slot);
    }
    wave[*next] = static_cast<float>(slot_by_expert_[*next]);
  }
  run_wave();
}

}  // namespace tandem
