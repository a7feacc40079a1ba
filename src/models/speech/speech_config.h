#pragma once

#include <optional>
#include <vector>

#include "base/token.h"
#include "models/builder/config.h"

namespace tandem {

// What transcribing needs to know of a model, apart from its graphs and its tokenizer.
//
// Such a model has two stages before its graph. The first reads each frame of a spectrogram with
// its two neighbours. The second reads every other result with its neighbours, and caches what the
// graph attends to. In both, the three values of a channel lie side by side.
struct SpeechConfig {
  // A head whose attention to the sound follows the words.
  struct AlignmentHead {
    int tap;  // Its index among the taps: the second stage's are keys, and the graph's are queries.
    int head;
  };

  static constexpr int kWindowPositions = 1500;

  int mel_bins = 0;
  int layers = 0;  // The decoder's.
  int heads = 0;
  std::vector<int> tapped_layers;
  std::vector<AlignmentHead> alignment_heads;
  std::vector<TokenId> suppressed_tokens;
};

SpeechConfig read_speech_config(Config& config, const std::optional<JsonValue>& generation_config);

}  // namespace tandem
