#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "api/served_model.h"
#include "engine/generator.h"
#include "frontend/dialect_host.h"
#include "frontend/endpoints.h"
#include "frontend/handler.h"
#include "runtime/profiler.h"

namespace tandem::diffusion {
class ImageWorker;
}

namespace tandem::frontend {

// A model, and what runs it.
struct Backend {
  std::shared_ptr<const api::ServedModel> model;
  // May refuse the request.
  std::function<std::shared_ptr<Generator>(Caller&)> generator_for;
  std::function<bool()> stuck;
  std::function<std::vector<uint64_t>()> held_keys;
  std::function<std::string()> stats;        // The body of kStatsPath.
  diffusion::ImageWorker* images = nullptr;  // For an image model, in place of a generator.
};

// The routes of a server that has a model. They must outlive the HTTP server.
class ModelRoutes {
 public:
  // `profiler` may be null, and must outlive this.
  ModelRoutes(Frontend& frontend, Profiler* profiler);

  // Until this is called, the answer is 503.
  void open(Backend backend) { backend_ = std::move(backend); }

  // Throws the Refusal for a request that the model cannot serve now.
  void check_available() const;

  // For other protocols. The backend is there once check_available() has passed.
  [[nodiscard]] const Backend& backend() const { return *backend_; }
  [[nodiscard]] ModelTask::Threads& threads() { return threads_; }
  [[nodiscard]] Profiler& profiler() const;  // Throws a Refusal if there is none.

 private:
  using Profile = std::string (*)(std::string_view body, Profiler& profiler);

  void add(std::string_view method, std::string_view pattern, Route::Serve serve,
           Route::Access access = Route::Access::client);
  void check_type(bool draws) const;
  void serve(Caller& caller, BodyPtr body);
  void add_profile(std::string_view pattern, Profile profile);

  Frontend& frontend_;
  Profiler* profiler_;
  std::optional<Backend> backend_;
  ModelTask::Threads threads_;
  DialectHost dialects_;
};

}  // namespace tandem::frontend
