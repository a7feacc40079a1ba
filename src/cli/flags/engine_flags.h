#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/command.h"
#include "diffusion/pipeline.h"
#include "engine/engine.h"
#include "retrieval/encoder.h"
#include "runtime/packs/device_host.h"
#include "runtime/split/ranks.h"
#include "speech/speech_model.h"

namespace tandem::cli {

// The flags of every command that loads a model.
struct EngineFlags {
  std::optional<std::string> weights;
  std::optional<std::string> kv;
  std::optional<int64_t> threads;
  std::optional<int64_t> max_model_len;
  std::optional<std::string> kv_memory;
  std::optional<std::string> memory_budget;
  std::optional<std::string> pack;
  std::optional<std::string> numa;
  std::optional<int64_t> ranks;
  bool eager = false;
  std::optional<std::string> draft;
  std::optional<int64_t> draft_tokens;
  std::optional<int64_t> draft_branches;
  std::optional<std::string> lora;
  std::optional<std::string> chat_template;
  std::optional<std::string> profiler_config;

  void declare(Flags& flags);
  void declare_formats(Flags& flags);    // Declares only --weights and --kv.
  void declare_sizes(Flags& flags);      // Declares only the flags that decide what fits.
  void declare_machine(Flags& flags);    // Declares only --threads and --pack.
  void declare_execution(Flags& flags);  // Adds --eager and --profiler-config to those two.
  void declare_ranks(Flags& flags);      // Adds --tensor-parallel-size, which declare() leaves out.

  [[nodiscard]] std::optional<uint64_t> budget() const;
  [[nodiscard]] int rank_count() const;

  // On any rank but 0 of a split model, runs rank 0's steps until it stops, and returns true. Such
  // a rank reads no input and none of the files that other flags name.
  [[nodiscard]] bool follow_if_not_first(const std::string& model) const;

  // Returns the first given flag that only a model of text takes, or "" if there is none.
  [[nodiscard]] std::string_view one_for_text() const;
  // Works like one_for_text(), but ignores the flags that an encoder takes too.
  [[nodiscard]] std::string_view one_for_generating() const;

  // Throws a UsageError for a value that no model could take.
  [[nodiscard]] EngineOptions options() const;
  // Throws a UsageError for a bad value of the flags that an EngineHost reads, without starting
  // one.
  void check() const;
};

// Owns the threads and packs that the flags ask for, and loads models on them.
class EngineHost {
 public:
  // Says whether a configured profiler starts recording at once, or waits for a request.
  enum class Profiling : uint8_t { at_once, on_request };

  explicit EngineHost(const EngineFlags& flags, Profiling profiling = Profiling::at_once);

  [[nodiscard]] const Device& device() const { return device_; }

  // Loads a model, and logs one line that describes it. Engines without a `budget` share the
  // machine's memory. A draft's path may be a name on the hub.
  std::unique_ptr<Engine> load(const Checkpoint& checkpoint, const std::string& name,
                               EngineOptions options,
                               std::optional<uint64_t> budget = std::nullopt);
  std::unique_ptr<retrieval::Encoder> load(const Checkpoint& checkpoint, const std::string& name,
                                           const retrieval::EncoderOptions& options);
  std::unique_ptr<diffusion::Pipeline> load(std::shared_ptr<const diffusion::ImageModel> model,
                                            const std::string& name);
  std::unique_ptr<speech::SpeechModel> load(const Checkpoint& checkpoint, const std::string& name,
                                            const speech::SpeechOptions& options);

  [[nodiscard]] uint64_t memory_left() const { return memory_left_; }
  [[nodiscard]] std::string_view pack_name() const { return device().packs.front()->name(); }
  [[nodiscard]] uint64_t ops_run_by_pack() const {
    return device().packs.front()->ops_run() - self_test_ops_;
  }

 private:
  [[nodiscard]] std::string describe_machine() const;

  std::unique_ptr<Ranks> ranks_;
  int ranks_here_;
  DeviceHost host_;
  Device device_;
  bool eager_;
  uint64_t self_test_ops_;
  uint64_t memory_left_;
};

}  // namespace tandem::cli
