#pragma once

#include "models/load_model.h"
#include "runtime/exec/graph_runner.h"

namespace tandem::speech {

struct SpeechOptions {
  ModelOptions model;
  bool eager = false;
};

uint64_t estimate_memory(const Checkpoint& checkpoint, const SpeechOptions& options,
                         const Pack& pack);

// A loaded model, with a few *slots*, each for one window of sound and its text. One thread at a
// time may call it, and what it returns is valid until the next call.
class SpeechModel {
 public:
  static constexpr int kSlots = 4;

  // The next tokens of one slot's text.
  struct Tokens {
    int slot;
    std::span<const TokenId> ids;
    int position;
    int outputs;  // The last so many get logits.
  };
  struct Decoded {
    Rows logits;
    std::vector<Rows> queries;  // One for each tap, with a row for each token.
  };

  SpeechModel(const Checkpoint& checkpoint, const SpeechOptions& options, const Device& device);

  [[nodiscard]] const Model& model() const { return *model_; }
  [[nodiscard]] const SpeechConfig& config() const { return config_; }
  [[nodiscard]] StepCounts steps() const { return steps_; }

  // Reads a window's features into a slot, and returns the keys of each tap.
  std::span<const Rows> encode(int slot, std::span<const float> features);
  std::vector<Decoded> decode(std::span<const Tokens> all);

 private:
  Rows run(GraphRunner& stage, std::span<const Rows> inputs);
  [[nodiscard]] std::span<const int32_t> pages_of(int slot) const;

  SpeechConfig config_;
  Profiler* profiler_;
  std::unique_ptr<Model> model_;
  GraphRunner stem_;
  GraphRunner encoder_;
  GraphRunner decoder_;
  DeviceBuffer memory_;
  std::vector<int32_t> pages_;
  Batch batch_;
  StepCounts steps_;
};

}  // namespace tandem::speech
