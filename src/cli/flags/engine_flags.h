#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/command.h"
#include "diffusion/pipeline.h"
#include "engine/engine.h"
#include "retrieval/encoder.h"
#include "runtime/packs/device_host.h"

namespace tandem::cli {

// The flags of every command that loads a model.
struct EngineFlags {
  std::optional<std::string> weights;
  std::string kv = "f16";
  std::optional<int64_t> threads;
  std::optional<int64_t> max_model_len;
  std::optional<std::string> kv_memory;
  std::optional<std::string> pack;
  bool eager = false;
  std::optional<std::string> draft;
  std::optional<int64_t> draft_tokens;
  std::optional<std::string> chat_template;
  std::optional<std::string> profiler_config;

  void declare(Flags& flags);
  void declare_machine(Flags& flags);    // Only --threads and --pack.
  void declare_execution(Flags& flags);  // Those, --eager and --profiler-config.

  // The first that was given of those that only a language model takes, if any.
  [[nodiscard]] std::string_view one_for_text() const;
  // The same, but for those that an encoder takes too.
  [[nodiscard]] std::string_view one_for_generating() const;

  // Throws a UsageError for a value that no model could take.
  [[nodiscard]] EngineOptions options() const;
  // The same for those that an EngineHost reads, without starting one.
  void check() const;
};

// The threads and packs that the flags ask for, on which engines are then loaded.
class EngineHost {
 public:
  // A profiler, if the flags ask for one, records from here on, unless it is to wait for a request.
  enum class Profiling : uint8_t { at_once, on_request };

  explicit EngineHost(const EngineFlags& flags, Profiling profiling = Profiling::at_once);

  [[nodiscard]] const Device& device() const { return host_.device(); }

  // Logs one line on what was loaded, and how. Engines without a `budget` share the machine's
  // memory. A draft's path may be a name on the hub.
  std::unique_ptr<Engine> load(const Checkpoint& checkpoint, const std::string& name,
                               EngineOptions options,
                               std::optional<uint64_t> budget = std::nullopt);
  std::unique_ptr<retrieval::Encoder> load(const Checkpoint& checkpoint, const std::string& name,
                                           const retrieval::EncoderOptions& options);
  std::unique_ptr<diffusion::Pipeline> load(std::shared_ptr<const diffusion::ImageModel> model,
                                            const std::string& name);

  [[nodiscard]] uint64_t memory_left() const { return memory_left_; }
  [[nodiscard]] std::string_view pack_name() const { return device().packs.front()->name(); }
  [[nodiscard]] uint64_t ops_run_by_pack() const {
    return device().packs.front()->ops_run() - self_test_ops_;
  }

 private:
  [[nodiscard]] std::string describe_machine() const;

  DeviceHost host_;
  bool eager_;
  uint64_t self_test_ops_;
  uint64_t memory_left_;
};

}  // namespace tandem::cli
