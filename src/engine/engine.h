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
#include "models/estimates.h"
#include "vision/sight.h"

namespace tandem::ranks {
class Leader;
}

namespace tandem {

class Drafter;
class DraftLearner;
class PredictionHead;
class EngineLoop;
struct ExpertPlan;

struct DraftOptions {
  bool lookup = false;
  // Names a speculators checkpoint, or a language model known to have the target's tokenizer.
  std::optional<std::filesystem::path> path;
  // Fixes the draft tokens per step, up to kMostDraftTokens. By default the engine uses as many as
  // make decoding faster.
  std::optional<int> length;
  // Limits a sequence's branches in a step. With a fixed length it fixes them, and there are none
  // by default.
  std::optional<int> branches = std::nullopt;

  // A head that is merely welcome is left out if memory is short. It cannot go with a `path`.
  enum class HeadWish : uint8_t { none, welcome, required };
  HeadWish head_wish = HeadWish::none;
  std::shared_ptr<const PredictionHead> head = nullptr;
  std::shared_ptr<DraftLearner> learner = nullptr;  // `path` is then its draft, an EAGLE-3.
};

struct EngineOptions {
  static constexpr int kMostSequences = 256;  // Half of a step's rows are left for prompts.

  ModelOptions model;  // Its taps are for read_taps(), and cannot be combined with a draft's.
  DraftOptions draft;
  vision::Sight sight;
  // A LoRA adapter for every request that has none of its own. For those, set model.takes_adapters.
  std::optional<std::filesystem::path> adapter;
  std::optional<int64_t> max_model_len;  // Defaults to the model's own, as far as memory allows.
  // Defaults to half of the budget that the weights leave, or more if one context needs it, but to
  // no more than `max_sequences` contexts.
  std::optional<uint64_t> kv_memory;
  bool eager = false;
  std::optional<bool> numa;    // Whether to split the weights over the pool's NUMA nodes.
  bool fingerprinted = false;  // Costs a second read of the weights. A disk cache implies it.

  int max_sequences = 1;  // How many sequences run at once, up to kMostSequences.
  int max_queue = 256;    // How many more may wait.
  std::optional<std::filesystem::path> cache_dir;
  uint64_t cache_dir_bytes = uint64_t{10} << 30;
  EngineObserver* observer = nullptr;  // Must outlive the engine.
};

// Owns a loaded model, its KV cache and the thread that steps it. Any thread may call it. The
// destructor ends unfinished requests as FinishReason::error, and waits for pending disk writes.
class Engine final : public Generator {
 public:
  // `memory_budget` covers the weights and the KV cache. `name` names the model in messages. If the
  // device has ranks, this is rank 0, each other one runs ranks::follow(), and sizes are those of
  // one.
  Engine(const Checkpoint& checkpoint, const std::string& name, EngineOptions options,
         const Device& device, uint64_t memory_budget);
  ~Engine() override;

  std::unique_ptr<Generation> start(std::vector<GenerationRequest> requests,
                                    std::function<void()> wake) override;

  // Works like start(), but puts the requests under a new `hold`, which calls `placed`.
  std::unique_ptr<Generation> start_held(std::vector<GenerationRequest> requests,
                                         std::function<void()> wake, std::function<void()> placed,
                                         std::unique_ptr<Channel::Hold>& hold);

  // Reads a LoRA adapter for this engine's requests. It is not counted in memory_bytes().
  [[nodiscard]] std::shared_ptr<const Adapter> load_adapter(
      const std::filesystem::path& path) const;

  // Loads a newer version of a learner's draft, and uses it from the next step on.
  void take_up_draft(const std::filesystem::path& folder, const Checkpoint& checkpoint);
  [[nodiscard]] const DraftLearner* learner() const { return learner_.get(); }

  // Throws a RequestError unless the model can read these images in a prompt of this length.
  [[nodiscard]] PlacedImages place(std::vector<vision::PromptImage> images, size_t length) const;
  [[nodiscard]] std::unique_ptr<PromptPages> pages_of(std::string_view cache_salt,
                                                      std::vector<TokenId> tokens,
                                                      std::vector<vision::PromptImage> images = {});

  // Computes `tokens` without the prefix cache, and passes `visit` the logits after each token from
  // index `first` on. Requests wait meanwhile.
  void score(std::span<const TokenId> tokens, int first,
             const std::function<void(int index, std::span<const float> logits)>& visit);

  // Works like score(), but yields the model's taps. Each call of `visit` gets a run of positions
  // that starts at `first`. Returns false, with nothing computed, if too few pages are available.
  [[nodiscard]] bool read_taps(
      std::span<const TokenId> tokens,
      const std::function<void(int first, std::span<const Rows> taps)>& visit);

  // Returns the counts after the last step, which include every event that a reader has taken.
  // Never waits for a step.
  [[nodiscard]] EngineStats stats() const;

  // Returns a key for each page in memory that holds part of a finished request's prompt: the one
  // of its `prompt_keys` that ends about where the page does. Never waits for a step.
  [[nodiscard]] std::vector<uint64_t> held_keys(uint64_t publisher) const;

  // Returns true if the current step has taken both over a minute and twenty times its estimate, or
  // if the GPU has failed for good.
  [[nodiscard]] bool stuck() const;

  [[nodiscard]] const Model& model() const { return *model_; }
  // It has no tower if the memory had no room for one.
  [[nodiscard]] const vision::Sight& sight() const { return sight_; }
  [[nodiscard]] int context_length() const { return context_length_; }
  [[nodiscard]] const Digest& fingerprint() const { return fingerprint_; }
  // Identifies the content of the KV pages, which also hold a draft's state. A draft does not
  // change fingerprint(), and a vision tower does not change this.
  [[nodiscard]] const Digest& state_fingerprint() const { return state_fingerprint_; }
  [[nodiscard]] std::string describe_draft() const;  // Empty without a draft model.
  // Says where the weights are, unless they simply lie in this process's memory.
  [[nodiscard]] const std::string& describe_placement() const { return placement_; }
  [[nodiscard]] uint64_t kv_bytes() const;
  [[nodiscard]] uint64_t memory_bytes() const { return weight_bytes_ + kv_bytes(); }

 private:
  using Visit = std::function<void(int first, const Rows& results)>;

  std::optional<ExpertPlan> plan_weights(const Checkpoint& checkpoint, const std::string& name,
                                         EngineOptions& options, const Device& device,
                                         uint64_t memory_budget);
  void plan_head(const Checkpoint& checkpoint, EngineOptions& options, const Device& device,
                 uint64_t budget) const;
  void load_models(const Checkpoint& checkpoint, const std::string& name,
                   const EngineOptions& options, const Device& device, uint64_t& memory_budget);
  bool compute_afresh(std::span<const TokenId> tokens, int first, Capability output,
                      const Visit& visit);

  void check(const GenerationRequest& request) const;
  void admit(std::span<GenerationRequest> requests) const;

  uint64_t weight_bytes_ = 0;
  vision::Sight sight_;
  std::string placement_;
  std::unique_ptr<ranks::Leader> leader_;  // Null in a process that has the whole model.
  std::unique_ptr<Model> model_;
  std::unique_ptr<Drafter> drafter_;
  std::shared_ptr<DraftLearner> learner_;
  ModelOptions draft_formats_;
  Device draft_device_{};
  bool is_gguf_;
  std::shared_ptr<const Adapter> adapter_;
  Digest fingerprint_{};
  Digest state_fingerprint_{};
  int context_length_ = 0;
  std::string context_flag_;  // The flag that limits the context, when the model does not.
  std::vector<TokenId> suppressed_tokens_;
  Profiler* profiler_;
  std::unique_ptr<EngineLoop> loop_;
};

}  // namespace tandem
