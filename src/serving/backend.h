#pragma once

#include <functional>
#include <memory>

#include "api/openai.h"
#include "engine/generator.h"
#include "serving/caller.h"

namespace tandem::diffusion {
class ImageWorker;
}
namespace tandem::retrieval {
class EncoderWorker;
}

namespace tandem::serving {

// A model, and what runs it.
struct Backend {
  std::shared_ptr<const api::ServedModel> model;
  // May refuse the request.
  std::function<std::shared_ptr<Generator>(Caller&)> generator_for;
  std::function<bool()> stuck;
  std::function<std::vector<uint64_t>(uint64_t publisher)> held_keys;
  std::function<std::string()> stats;  // The body of kStatsPath.
  // For models of the other types, in place of a generator.
  diffusion::ImageWorker* images = nullptr;
  retrieval::EncoderWorker* encoder = nullptr;
};

// The model stays loaded while this is held. Any thread may let go of it.
using BackendPtr = std::shared_ptr<const Backend>;

// A server's models. It belongs to the loop's thread.
class Backends {
 public:
  // Gets the backend, or else why there is none.
  using Ready = std::function<void(BackendPtr backend, std::exception_ptr error)>;

  virtual ~Backends() = default;

  [[nodiscard]] virtual std::vector<api::openai::OfferedModel> offered() const = 0;
  // Null unless the model at that index can take a request now.
  virtual BackendPtr take(size_t index) = 0;
  // For one that cannot. The loop calls `ready` later, unless that has gone.
  virtual void await(size_t index, std::weak_ptr<Ready> ready) = 0;

  // As a Backend's, of all together.
  [[nodiscard]] virtual bool stuck() const = 0;
  [[nodiscard]] virtual std::vector<uint64_t> held_keys(uint64_t publisher) const = 0;
  [[nodiscard]] virtual std::string stats() const = 0;
};

// One model, which is always loaded.
class SoleBackend final : public Backends {
 public:
  explicit SoleBackend(Backend backend) : backend_(std::make_shared<Backend>(std::move(backend))) {}

  [[nodiscard]] const Backend& backend() const { return *backend_; }

  [[nodiscard]] std::vector<api::openai::OfferedModel> offered() const override {
    return {{backend_->model, ""}};
  }
  BackendPtr take(size_t /*index*/) override { return backend_; }
  void await(size_t /*index*/, std::weak_ptr<Ready> /*ready*/) override {}
  [[nodiscard]] bool stuck() const override { return backend_->stuck(); }
  [[nodiscard]] std::vector<uint64_t> held_keys(uint64_t publisher) const override {
    return backend_->held_keys(publisher);
  }
  [[nodiscard]] std::string stats() const override { return backend_->stats(); }

 private:
  BackendPtr backend_;
};

}  // namespace tandem::serving
