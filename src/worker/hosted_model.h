#pragma once

#include <filesystem>
#include <memory>

#include "worker/kinds/model_kind.h"
#include "worker/worker_options.h"

namespace tandem::worker {

// A model whose files are here and have been checked. It holds none of its weights.
class HostedModel {
 public:
  // `named` has the names, the source and the operator's defaults. Without a `path`, this downloads
  // what is missing.
  HostedModel(const WorkerOptions& options, api::ServedModel named,
              const std::optional<std::filesystem::path>& path = std::nullopt);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const ModelStamp& stamp() const { return stamp_; }
  [[nodiscard]] const std::shared_ptr<const api::ServedModel>& served() const { return served_; }
  [[nodiscard]] const MemoryNeed& memory() const { return opened_.memory; }

  // Reads the weights. It fails if the files are no longer those that were checked. `metrics` must
  // outlive the result.
  [[nodiscard]] std::unique_ptr<ModelRunner> load(const Loaders& loaders, uint64_t budget,
                                                  Metrics& metrics) const;

 private:
  std::filesystem::path path_;
  ModelStamp stamp_;
  std::shared_ptr<const api::ServedModel> served_;
  OpenedModel opened_;
};

}  // namespace tandem::worker
