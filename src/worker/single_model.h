#pragma once

#include <memory>
#include <utility>

#include "api/model_source.h"
#include "worker/kinds/model_runner.h"

namespace tandem::worker {

// A worker's only model, which is always loaded.
class SingleModel final : public api::ModelSource {
 public:
  // `runner` must outlive this and every lease.
  explicit SingleModel(const ModelRunner& runner) : runner_(runner) {}

  [[nodiscard]] std::vector<api::OfferedModel> offered() const override {
    return {{runner_.backend().model, ""}};
  }
  [[nodiscard]] api::ModelLease sole() const override {
    return {std::shared_ptr<void>(), &runner_.backend()};
  }
  api::ModelLease lease(size_t /*index*/, std::weak_ptr<Ready> /*ready*/) override {
    return sole();
  }
  [[nodiscard]] bool stuck() const override { return runner_.stuck(); }
  [[nodiscard]] std::vector<uint64_t> cached_prefixes(uint64_t publisher) const override {
    return runner_.cached_prefixes(publisher);
  }
  [[nodiscard]] std::string stats() const override { return runner_.stats(); }

 private:
  const ModelRunner& runner_;
};

}  // namespace tandem::worker
