#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/flags/adapter_flags.h"
#include "cli/flags/engine_flags.h"
#include "cli/flags/image_flags.h"
#include "cli/flags/listen_flags.h"
#include "cli/flags/vision_flags.h"
#include "cli/learner.h"
#include "worker/worker.h"

namespace tandem::cli {

// The flags of `tandem serve`.
class ServeFlags {
 public:
  void declare(Flags& flags);

  // Throws for a value that is wrong.
  [[nodiscard]] worker::WorkerOptions options() const;

  // Works like options(), but leaves out the flags for listening, which may name files.
  [[nodiscard]] worker::WorkerOptions model_options() const;

  [[nodiscard]] std::optional<LearnOptions> learn_options() const;
  [[nodiscard]] log::Options log_options() const { return listen_flags_.log.options(); }

  // Throws for a file or folder that cannot be used. They are first needed once the model loads,
  // which may follow a long download.
  void check_paths() const;

  std::vector<std::string> models;
  EngineFlags engine;

 private:
  [[nodiscard]] api::ServedModel served_model(const std::string& source,
                                              std::span<const std::string> names) const;
  void read_models(worker::WorkerOptions& options) const;
  void refuse_flags_of_one_model() const;
  [[nodiscard]] std::vector<worker::PoolMember> pool() const;
  [[nodiscard]] EngineOptions engine_options() const;
  [[nodiscard]] bool has_role() const { return role_ == "prefill" || role_ == "decode"; }
  [[nodiscard]] worker::PeerOptions peer_options() const;
  [[nodiscard]] std::string_view one_for_generating() const;

  std::vector<std::string> names_;
  std::vector<std::string> pinned_;
  std::vector<std::string> model_folders_;
  std::optional<double> idle_timeout_;
  bool truncates_inputs_ = false;
  AdapterFlags adapter_flags_;
  std::optional<std::string> template_arguments_;
  std::optional<std::string> generation_config_;
  std::optional<int64_t> sequences_;
  std::optional<int64_t> queued_;
  std::optional<std::string> record_;
  std::optional<std::string> learn_;
  std::optional<std::string> learn_size_;
  std::optional<std::string> cache_dir_;
  std::optional<std::string> cache_dir_size_;
  std::optional<double> shutdown_timeout_;
  std::optional<int64_t> grpc_port_;
  std::optional<int64_t> ready_descriptor_;
  std::string role_;
  std::optional<std::string> peer_key_;
  std::optional<std::string> peer_certificates_;
  ListenFlags listen_flags_;
  ImageFlags image_flags_;
  VisionFlags vision_flags_;
};

}  // namespace tandem::cli
