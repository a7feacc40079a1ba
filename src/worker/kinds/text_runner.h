#pragma once

#include <memory>

#include "engine/engine.h"
#include "worker/kinds/model_runner.h"
#include "worker/metrics.h"

namespace tandem::worker {

struct NamedAdapter;

// Runs a language model on an Engine.
class TextRunner final : public ModelRunner {
 public:
  // `model` gains its context length and fingerprint from the engine. `metrics` must outlive this.
  TextRunner(api::ServedModel model, std::unique_ptr<Engine> engine, const Metrics& metrics);

  [[nodiscard]] Engine& engine() const { return *engine_; }
  // Lets `choose` give a request another generator. Where it returns null, the engine is used.
  void divert(
      std::function<std::shared_ptr<Generator>(const serving::RequestContext& client)> choose) {
    divert_ = std::move(choose);
  }

  // Reads an adapter, and returns the model with it. Any thread may call this.
  [[nodiscard]] api::ModelLease adapted(const NamedAdapter& named) const;

  [[nodiscard]] const api::Backend& backend() const override { return backend_; }
  [[nodiscard]] uint64_t memory_bytes() const override { return engine_->memory_bytes(); }
  [[nodiscard]] RequestCounts requests() const override;
  [[nodiscard]] bool stuck() const override { return engine_->stuck(); }
  [[nodiscard]] std::vector<uint64_t> cached_prefixes(uint64_t publisher) const override {
    return engine_->held_keys(publisher);
  }

 private:
  void write_own_stats(JsonWriter& json) const override;
  void add_own_metrics(serving::MetricsPage& page) const override;

  std::unique_ptr<Engine> engine_;
  const Metrics& metrics_;
  std::function<std::shared_ptr<Generator>(const serving::RequestContext&)> divert_;
  api::TextBackend backend_;
};

}  // namespace tandem::worker
