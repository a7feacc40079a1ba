#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/generator.h"
#include "engine/page_pool.h"
#include "models/load_model.h"

namespace tandem {

struct EngineOptions {
  ModelOptions model;
  std::optional<int64_t> max_model_len;  // By default the model's own, as far as memory allows.
  std::optional<uint64_t> kv_memory;     // By default what the weights leave of the budget.
  bool eager = false;
};

// A loaded model with its pages. It serves one request at a time, on the caller's thread, and keeps
// the last one's state, so that the next turn of a chat computes only what is new.
class Engine final : public Generator {
 public:
  // The most rows in one step. Longer prompts go in chunks.
  static constexpr int kStepRows = 512;

  // `memory_budget` is for the weights and the pages together. `name` stands in messages.
  Engine(const Checkpoint& checkpoint, const std::string& name, const EngineOptions& options,
         const Device& device, uint64_t memory_budget);

  GenerationSummary generate(const GenerationRequest& request, const Listener& listen) override;

  // Starts a sequence afresh, and passes the logits after each of `tokens`, from the one at index
  // `first` on, to `visit`.
  void score(std::span<const TokenId> tokens, int first,
             const std::function<void(int index, std::span<const float> logits)>& visit);

  [[nodiscard]] const Model& model() const { return *model_; }
  [[nodiscard]] const PagePool& pages() const { return pages_; }
  [[nodiscard]] int context_length() const { return context_length_; }

 private:
  void check_tokens(std::span<const TokenId> tokens) const;
  void check(const GenerationRequest& request) const;
  Rows step(std::span<const TokenId> tokens, int outputs);

  std::unique_ptr<Model> model_;
  int context_length_;
  std::string context_flag_;  // What limits it, if that is not the model.
  PagePool pages_;
  SequenceState sequence_;
  Batch batch_;
};

}  // namespace tandem
