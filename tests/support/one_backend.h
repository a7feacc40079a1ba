#pragma once

#include <atomic>
#include <memory>

#include "api/model_source.h"

namespace tandem::testing {

// Offers a backend of the test's own to a server's routes.
struct OneBackend final : api::ModelSource {
  explicit OneBackend(api::ModelLease only) : backend(std::move(only)) {}

  [[nodiscard]] std::vector<api::OfferedModel> offered() const override {
    return {{backend->model, ""}};
  }
  [[nodiscard]] api::ModelLease sole() const override { return backend; }
  api::ModelLease lease(size_t /*index*/, std::weak_ptr<Ready> /*ready*/) override {
    return backend;
  }
  [[nodiscard]] bool stuck() const override { return is_stuck; }
  [[nodiscard]] std::vector<uint64_t> cached_prefixes(uint64_t /*publisher*/) const override {
    return {};
  }
  [[nodiscard]] std::string stats() const override { return "{}"; }

  api::ModelLease backend;
  std::atomic<bool> is_stuck = false;
};

}  // namespace tandem::testing
