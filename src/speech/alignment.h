#pragma once

#include <span>
#include <vector>

#include "models/speech/speech_config.h"
#include "runtime/exec/batch.h"

namespace tandem::speech {

// Finds when each token of a window is spoken, from where the alignment heads attend.
class Alignment {
 public:
  // Copies those heads' keys for the first `positions`. `config` outlives it.
  Alignment(const SpeechConfig& config, std::span<const Rows> keys, int positions);

  // Returns, for each row from `first` on, the position at which the token after it starts.
  [[nodiscard]] std::vector<int> starts(std::span<const Rows> queries, int first) const;

 private:
  [[nodiscard]] std::vector<float> attention_of(size_t index, const Rows& queries) const;

  const SpeechConfig& config_;
  int positions_;
  int head_dim_;
  std::vector<float> keys_;  // [head][dimension][position]
};

}  // namespace tandem::speech
