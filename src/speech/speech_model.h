#pragma once

#include "models/load_model.h"
#include "runtime/exec/eager.h"
#include "runtime/exec/plan.h"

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
  // Runs one graph, from a plan or op by op.
  class Stage {
   public:
    Stage(const Device& device, const Graph& graph, Capability output, int rows, bool eager);

    Rows run(const Batch& batch, const Rows* input, StepCounts& counts);
    [[nodiscard]] std::span<const Rows> taps() const {
      return plan_ ? plan_->taps() : runner_.taps();
    }

   private:
    Program program_;
    EagerRunner runner_;
    std::unique_ptr<Plan> plan_;
  };

  [[nodiscard]] std::span<const int32_t> pages_of(int slot) const;

  SpeechConfig config_;
  Profiler* profiler_;
  std::unique_ptr<Model> model_;
  Stage stem_;
  Stage encoder_;
  Stage decoder_;
  DeviceBuffer memory_;
  std::vector<int32_t> pages_;
  Batch batch_;
  StepCounts steps_;
};

}  // namespace tandem::speech
