#include "engine/speculative/draft_learner.h"

#include <algorithm>

#include "base/float16.h"

namespace tandem {

void ServedText::add(TokenId token, int position, int prompt_tokens, std::span<const Rows> taps,
                     int row, int output) {
  constexpr int kMostTokens = 2048;
  constexpr int kMostPromptTokens = 1024;
  if (position < prompt_tokens - kMostPromptTokens || std::ssize(tokens) == kMostTokens) return;
  tokens.push_back(token);
  loss_mask.push_back(output >= 0 && position >= prompt_tokens ? 1 : 0);
  for (const Rows& tap : taps) {
    const int own = &tap == &taps.back() ? output : row;
    states.resize(states.size() + tap.width);
    if (own >= 0) std::ranges::transform(tap[own], states.end() - tap.width, float_to_bf16);
  }
}

}  // namespace tandem
