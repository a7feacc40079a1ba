#include "engine/speculative/ngram_drafter.h"

#include <algorithm>

#include "engine/speculative/acceptance.h"

namespace tandem {
namespace {

uint64_t salt_of(const SequenceState& state) { return checksum(bytes_of(state.key(0))); }

void extend_index(std::span<const TokenId> text, DraftTokens& drafted) {
  if (text.size() > drafted.index.room()) {
    drafted.index = NgramIndex(text.size() + text.size() / 2);
    drafted.indexed = 0;
  }
  for (size_t& place = drafted.indexed; place < text.size(); ++place) {
    drafted.index.add(text.first(place), static_cast<uint32_t>(place));
  }
}

}  // namespace

NgramDrafter::Match NgramDrafter::find_in_replies(const SequenceState& state) const {
  Match best;
  for (const uint32_t low_bits : index_.find(state.tokens(), salt_of(state))) {
    const uint64_t place = next_place_ - static_cast<uint32_t>(next_place_ - low_bits);
    const auto after = std::ranges::upper_bound(replies_, place, {}, &Reply::first_place);
    if (after == replies_.begin() || std::prev(after)->root != state.key(0)) continue;
    const std::span<const TokenId> reply = std::prev(after)->tokens;
    const size_t at = std::min<size_t>(place - std::prev(after)->first_place, reply.size());
    const int length = match_length(state.tokens(), reply.first(at));
    if (length > best.length) best = {length, reply.subspan(at)};
  }
  return best;
}

void NgramDrafter::propose(const SequenceState& state, bool greedy, int most,
                           DraftTokens& drafted) const {
  const std::span<const TokenId> text = state.tokens();
  extend_index(text, drafted);
  Match best = find_in_replies(state);
  for (const uint32_t place : drafted.index.find(text)) {
    const int length = match_length(text, text.first(place));
    if (length >= best.length) best = {length, text.subspan(place)};
  }
  if (best.length < kShortestMatch || best.rest.empty()) return;
  // A match that runs into the end of its own text is a pattern that repeats.
  if (&best.rest.back() != &text.back()) most = std::min<int>(most, std::ssize(best.rest));
  for (int index = 0; index < most; ++index) {
    drafted.add(best.rest[index % best.rest.size()],
                Acceptance::lookup_kind(best.length + index, greedy));
  }
}

void NgramDrafter::remember(const SequenceState& state, int start) {
  if (start == state.length()) return;
  // Keep the end of the prompt too, so that a reply's first tokens can be found.
  const size_t count = state.length() - std::max(0, start - kLongestMatch);
  const auto tokens = state.tokens().last(std::min(count, kRememberedTokens));
  if (replies_.empty()) index_ = NgramIndex(kRememberedTokens);
  replies_.push_back({state.key(0), next_place_, {tokens.begin(), tokens.end()}});
  const uint64_t salt = salt_of(state);
  for (size_t at = 0; at < tokens.size(); ++at) {
    index_.add(tokens.first(at), static_cast<uint32_t>(next_place_++), salt);
  }
  while (next_place_ - replies_.front().first_place > kRememberedTokens) replies_.pop_front();
}

}  // namespace tandem
