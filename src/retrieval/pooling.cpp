#include "retrieval/pooling.h"

#include <algorithm>
#include <cmath>

namespace tandem::retrieval {
namespace {

// Tokens are added in order, so vectorising across the columns changes no bit.
void add_up(const Rows& states, bool by_position, float divisor, std::span<float> out) {
  for (int row = 0; row < states.count; ++row) {
    const float weight = by_position ? static_cast<float>(row + 1) : 1;
    const std::span<const float> state = states[row];
    for (size_t i = 0; i < out.size(); ++i) out[i] += weight * state[i];
  }
  for (float& value : out) value /= divisor;
}

void take_largest(const Rows& states, std::span<float> out) {
  std::ranges::copy(states[0], out.begin());
  for (int row = 1; row < states.count; ++row) {
    const std::span<const float> state = states[row];
    for (size_t i = 0; i < out.size(); ++i) out[i] = std::max(out[i], state[i]);
  }
}

void pool_by(Pooling mode, const Rows& states, std::span<float> out) {
  const auto count = static_cast<float>(states.count);
  switch (mode) {
    case Pooling::first:
    case Pooling::last:
      std::ranges::copy(states[mode == Pooling::first ? 0 : states.count - 1], out.begin());
      break;
    case Pooling::mean:
    case Pooling::mean_by_root:
      add_up(states, false, mode == Pooling::mean ? count : std::sqrt(count), out);
      break;
    case Pooling::weighted_mean:
      add_up(states, true, count * (count + 1) / 2, out);
      break;
    case Pooling::max:
      take_largest(states, out);
      break;
  }
}

}  // namespace

TokenRange tokens_to_pool(const EncoderConfig& config, int length) {
  const bool is_only_way = config.pooling.size() == 1;
  if (is_only_way && config.pooling.front() == Pooling::first) return {0, 1};
  if (is_only_way && config.pooling.front() == Pooling::last) return {length - 1, 1};
  return {0, length};
}

std::vector<float> pool(const EncoderConfig& config, const Rows& states) {
  std::vector<float> joined(config.pooling.size() * states.width);
  for (size_t index = 0; index < config.pooling.size(); ++index) {
    pool_by(config.pooling[index], states,
            std::span(joined).subspan(index * states.width, states.width));
  }
  return joined;
}

void normalize(std::span<float> vector) {
  double squares = 0;
  for (const double value : vector) squares += value * value;
  if (squares == 0) return;
  const double length = std::sqrt(squares);
  for (float& value : vector) value = static_cast<float>(value / length);
}

}  // namespace tandem::retrieval
