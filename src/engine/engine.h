#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/hashing.h"
#include "engine/channel.h"
#include "engine/engine_stats.h"
#include "engine/generator.h"
#include "engine/kv_cache/prompt_pages.h"
#include "models/load_model.h"

namespace tandem {

class Drafter;
class EngineLoop;

struct DraftOptions {
  bool lookup = false;
  // A speculators checkpoint, or a language model whose tokenizer is known to be the target's.
  std::optional<std::filesystem::path> path;
  std::optional<int> length;  // Up to kMostDraftTokens in each step. By default, as many as pay.
};

struct EngineOptions {
  static constexpr int kMostSequences = 256;  // Half of a step's rows are left for prompts.

  ModelOptions model;  // Its taps are for read_taps(), and cannot go with a draft's.
  DraftOptions draft;
  std::optional<int64_t> max_model_len;  // By default the model's own, as far as memory allows.
  // By default half of what the weights leave of the budget, or more if one context needs it, but
  // no more than `max_sequences` contexts.
  std::optional<uint64_t> kv_memory;
  bool eager = false;
  bool fingerprinted = false;  // It takes a second reading of the weights. A disk cache implies it.

  int max_sequences = 1;  // That run at once, up to kMostSequences...
  int max_queue = 256;    // ...and how many more may wait.
  std::optional<std::filesystem::path> cache_dir;
  uint64_t cache_dir_bytes = uint64_t{10} << 30;
  EngineObserver* observer = nullptr;  // Must outlive the engine.
};

// A loaded model, its pages and the thread that steps it. Any thread may call it. Destroying it
// ends what is under way as FinishReason::error, and waits for pages on their way to the disk.
class Engine final : public Generator {
 public:
  // `memory_budget` is for the weights and the pages together. `name` stands in messages.
  Engine(const Checkpoint& checkpoint, const std::string& name, const EngineOptions& options,
         const Device& device, uint64_t memory_budget);
  ~Engine() override;

  std::unique_ptr<Generation> start(std::vector<GenerationRequest> requests,
                                    std::function<void()> wake) override;

  // The same, but under a new `hold`, which calls `placed`.
  std::unique_ptr<Generation> start_held(std::vector<GenerationRequest> requests,
                                         std::function<void()> wake, std::function<void()> placed,
                                         std::unique_ptr<Channel::Hold>& hold);

  [[nodiscard]] std::unique_ptr<PromptPages> pages_of(std::string_view cache_salt,
                                                      std::vector<TokenId> tokens);

  // Computes `tokens` afresh, and passes the logits after each, from the one at index `first` on,
  // to `visit`. Requests wait meanwhile.
  void score(std::span<const TokenId> tokens, int first,
             const std::function<void(int index, std::span<const float> logits)>& visit);

  // The same, for the model's taps. `visit` gets some positions at a time, from `first` on. False,
  // with nothing computed, if requests hold the pages that it needs.
  [[nodiscard]] bool read_taps(
      std::span<const TokenId> tokens,
      const std::function<void(int first, std::span<const Rows> taps)>& visit);

  // As of the last step, and no older than any event that has been taken. Never waits for a step.
  [[nodiscard]] EngineStats stats() const;

  // For each page in memory of a finished request's prompt, the one of its `prompt_keys` that ends
  // about where the page does. Never waits for a step.
  [[nodiscard]] std::vector<uint64_t> held_keys(uint64_t publisher) const;

  // Whether the current step has taken over a minute, and twenty times what it should have, or the
  // GPU has failed for good.
  [[nodiscard]] bool stuck() const;

  [[nodiscard]] const Model& model() const { return *model_; }
  [[nodiscard]] int context_length() const { return context_length_; }
  [[nodiscard]] const Digest& fingerprint() const { return fingerprint_; }
  // Of its pages, which hold a draft's state too. A draft changes nothing else.
  [[nodiscard]] const Digest& state_fingerprint() const { return state_fingerprint_; }
  [[nodiscard]] std::string describe_draft() const;  // Empty without a draft model.
  [[nodiscard]] uint64_t kv_bytes() const;
  [[nodiscard]] uint64_t memory_bytes() const { return weight_bytes_ + kv_bytes(); }

 private:
  using Visit = std::function<void(int first, const Rows& results)>;

  void load_models(const Checkpoint& checkpoint, const EngineOptions& options,
                   const Device& device);
  bool compute_afresh(std::span<const TokenId> tokens, int first, Capability output,
                      const Visit& visit);
  void check_tokens(std::span<const TokenId> tokens) const;
  void check(const GenerationRequest& request) const;
  void admit(std::span<GenerationRequest> requests) const;

  uint64_t weight_bytes_;
  std::unique_ptr<Model> model_;
  std::unique_ptr<Drafter> drafter_;
  Digest fingerprint_{};
  Digest state_fingerprint_{};
  int context_length_ = 0;
  std::string context_flag_;  // What limits it, if that is not the model.
  std::vector<TokenId> suppressed_tokens_;
  Profiler* profiler_;
  std::unique_ptr<EngineLoop> loop_;
};

}  // namespace tandem
