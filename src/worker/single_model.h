#pragma once

#include <memory>
#include <utility>

#include "api/model_source.h"
#include "worker/kinds/model_runner.h"

namespace tandem::worker {

// A worker's only model, which is always loaded, and its named adapters.
class SingleModel final : public api::ModelSource {
 public:
  // `runner` must outlive this and every lease.
  explicit SingleModel(const ModelRunner& runner)
      : runner_(runner), models_{{std::shared_ptr<void>(), &runner.backend()}} {}

  // This replaces any adapter of the same name. Requests under way keep the one that they have.
  void add_adapter(api::ModelLease adapted) {
    remove_adapter(adapted->model->names.front());
    models_.push_back(std::move(adapted));
  }
  // Returns false if there is none of this name.
  bool remove_adapter(std::string_view name) {
    return std::erase_if(models_, [&](const api::ModelLease& each) {
             return !each->model->parent.empty() && each->model->names.front() == name;
           }) > 0;
  }

  [[nodiscard]] std::vector<api::OfferedModel> offered() const override {
    std::vector<api::OfferedModel> offered;
    offered.reserve(models_.size());
    for (const api::ModelLease& each : models_) offered.push_back({each->model, ""});
    offered.front().memory_bytes = runner_.memory_bytes();
    return offered;
  }
  [[nodiscard]] api::ModelLease sole() const override {
    return models_.size() == 1 ? models_.front() : nullptr;
  }
  api::ModelLease lease(size_t index, std::weak_ptr<Ready> /*ready*/) override {
    return models_[index];
  }
  [[nodiscard]] bool stuck() const override { return runner_.stuck(); }
  [[nodiscard]] std::vector<uint64_t> cached_prefixes(uint64_t publisher) const override {
    return runner_.cached_prefixes(publisher);
  }
  [[nodiscard]] std::string stats() const override { return runner_.stats(); }

 private:
  const ModelRunner& runner_;
  std::vector<api::ModelLease> models_;  // The model itself comes first.
};

}  // namespace tandem::worker
