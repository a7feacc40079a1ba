#include "engine/speculative/draft_learner.h"

#include <algorithm>

#include "base/float16.h"

namespace tandem {

void ServedText::add(TokenId token, int position, int prompt_tokens, std::span<const Rows> taps,
                     int row, int output) {
  if (position < prompt_tokens - most_tokens / 2 || std::ssize(tokens) >= most_tokens) return;
  tokens.push_back(token);
  loss_mask.push_back(output >= 0 && position >= prompt_tokens ? 1 : 0);
  for (const Rows& tap : taps) {
    const int own = &tap == &taps.back() ? output : row;
    states.resize(states.size() + tap.width);
    if (own >= 0) std::ranges::transform(tap[own], states.end() - tap.width, float_to_bf16);
  }
}

void ServedText::close() {
  most_tokens = 0;
  if (!is_worth_keeping()) *this = {};
}

bool ServedText::is_worth_keeping() const {
  constexpr int kShortestReply = 8;
  return std::ranges::count(loss_mask, 1) >= kShortestReply;
}

}  // namespace tandem
