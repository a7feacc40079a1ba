#pragma once

#include "retrieval/encoder_worker.h"
#include "serving/backend.h"
#include "worker/metrics.h"
#include "worker/model_stamp.h"
#include "worker/worker_options.h"

namespace tandem::worker {

// A model in memory, with the one of three workers that runs it.
struct LoadedModel {
  std::shared_ptr<const api::ServedModel> served;
  uint64_t memory_bytes = 0;
  std::unique_ptr<Engine> engine;
  std::optional<diffusion::ImageWorker> images;
  std::optional<retrieval::EncoderWorker> encoder;

  // Both this and `metrics` must outlive it.
  [[nodiscard]] serving::Backend backend(const Metrics& metrics);
};

// `loaded` may be null.
serving::MetricsPage gather_metrics(const Metrics& metrics, const LoadedModel* loaded);

// A model whose files are here and have been checked. It holds none of its weights.
class HostedModel {
 public:
  // Downloads what is missing. `named` has the names, the source and the operator's defaults.
  HostedModel(const WorkerOptions& options, api::ServedModel named);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const ModelStamp& stamp() const { return stamp_; }
  [[nodiscard]] const std::shared_ptr<const api::ServedModel>& served() const { return served_; }
  // A language model's are its weights, and the keys and values that the flags ask for.
  [[nodiscard]] uint64_t least_bytes() const { return least_bytes_; }
  // With those of a usual context, if the flags ask for none.
  [[nodiscard]] uint64_t usual_bytes() const { return std::max(least_bytes_, usual_bytes_); }
  // Whether it would use more, for keys and values.
  [[nodiscard]] bool grows() const {
    return served_->type == api::ModelType::text && !engine_.kv_memory;
  }

  // `metrics` must outlive the result. It fails if the files are no longer those that were checked.
  [[nodiscard]] std::unique_ptr<LoadedModel> load(const Loaders& loaders, uint64_t budget,
                                                  Metrics& metrics) const;

 private:
  void open_pipeline(api::ServedModel& model);
  void open_checkpoint(api::ServedModel& model);
  void read_weights(const Loaders& loaders, uint64_t budget, Metrics& metrics,
                    LoadedModel& loaded) const;

  const WorkerOptions& options_;
  std::filesystem::path path_;
  ModelStamp stamp_;
  EngineOptions engine_;
  std::shared_ptr<const api::ServedModel> served_;
  uint64_t least_bytes_ = 0;
  uint64_t usual_bytes_ = 0;
};

// About what one sequence needs, with as many recurrent `states`, for --max-model-len or else for
// a usual context.
uint64_t estimate_kv_bytes(const ModelConfig& config, const EngineOptions& engine, int states);

api::ModelType type_of(const ModelConfig& config);
retrieval::EncoderOptions encoder_options(const EngineOptions& options);

// Throws for a flag that the type of a worker's only model rules out.
void check_flags(const WorkerOptions& options, api::ModelType type);

}  // namespace tandem::worker
