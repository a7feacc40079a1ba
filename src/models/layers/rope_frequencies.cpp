#include "models/layers/rope_frequencies.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/portable_math.h"

namespace tandem {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// Llama 3 keeps the pairs that turn often within the original context, and slows the others.
double llama3_slowed_share(const RopeScaling& scaling, double frequency) {
  const double turns = static_cast<double>(scaling.original_context) * frequency / kTurn;
  if (turns >= scaling.high_freq_factor) return 0;
  if (turns <= scaling.low_freq_factor) return 1;
  return (scaling.high_freq_factor - turns) / (scaling.high_freq_factor - scaling.low_freq_factor);
}

// YaRN does the same, with a ramp that is straight in the pair's index.
double yarn_slowed_share(const Rope& rope, int pair) {
  const RopeScaling& scaling = rope.scaling;
  const auto pair_that_makes = [&](double turns) {
    return rope.dimensions *
           portable::log(static_cast<double>(scaling.original_context) / (turns * kTurn)) /
           (2 * portable::log(rope.base));
  };
  double first = pair_that_makes(scaling.beta_fast);
  double last = pair_that_makes(scaling.beta_slow);
  if (scaling.truncate) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, rope.dimensions - 1.0);
  return std::clamp((pair - first) / (first == last ? 0.001 : last - first), 0.0, 1.0);
}

double slowed_share(const Rope& rope, int pair, double frequency) {
  switch (rope.scaling.kind) {
    case RopeScaling::Kind::linear:
      return 1;
    case RopeScaling::Kind::llama3:
      return llama3_slowed_share(rope.scaling, frequency);
    case RopeScaling::Kind::yarn:
      return yarn_slowed_share(rope, pair);
    case RopeScaling::Kind::none:
      break;
  }
  return 0;
}

}  // namespace

std::vector<float> rope_frequencies(const Rope& rope) {
  std::vector<float> frequencies;
  for (int pair = 0; pair < rope.dimensions / 2; ++pair) {
    // Rounded where transformers rounds, since a last bit here grows with the position.
    const float exponent = static_cast<float>(2 * pair) / static_cast<float>(rope.dimensions);
    const double plain = 1 / static_cast<float>(portable::exp(exponent * portable::log(rope.base)));
    const double slowed = slowed_share(rope, pair, plain);
    frequencies.push_back(
        static_cast<float>(plain * (1 - slowed) + plain / rope.scaling.factor * slowed));
  }
  const auto turning = static_cast<int>(rope.turning_share * rope.dimensions / 2);
  std::fill(frequencies.begin() + turning, frequencies.end(), 0.0F);
  return frequencies;
}

float rope_amplitude(const RopeScaling& scaling) {
  if (scaling.kind != RopeScaling::Kind::yarn) return 1;
  const double standard = scaling.factor > 1 ? 0.1 * portable::log(scaling.factor) + 1 : 1;
  return static_cast<float>(scaling.attention_factor.value_or(standard));
}

}  // namespace tandem
