#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "runtime/profile/profiler.h"
#include "serving/backend.h"
#include "serving/dialect_host.h"
#include "serving/endpoints.h"
#include "serving/handler.h"

namespace tandem::serving {

// The routes of a server that has models. They must outlive the HTTP server.
class ModelRoutes {
 public:
  // `profiler` may be null, and must outlive this.
  ModelRoutes(Frontend& frontend, Profiler* profiler);

  // Until one of these is called, the answer is 503. `pool` must outlive the routes.
  void open(Backend backend) { backends_ = &sole_.emplace(std::move(backend)); }
  void open(Backends& pool) { backends_ = &pool; }

  // Throws the StatusError for a request that the model cannot serve now.
  void check_available() const;

  [[nodiscard]] const history::OpenHistory& history() const { return dialects_.history(); }

  // For other protocols, which have one model. It is there once check_available() has passed.
  [[nodiscard]] const Backend& backend() const { return sole_->backend(); }
  [[nodiscard]] Tenant tenant_of(const Caller& caller) const {
    return frontend_.options().tenant_of(caller.owner());
  }
  [[nodiscard]] ModelTask::Threads& threads() { return threads_; }
  [[nodiscard]] Profiler& profiler() const;  // Throws a StatusError if there is none.

 private:
  using Profile = std::string (*)(std::string_view body, Profiler& profiler);
  using Start = std::function<void(Caller&, ModelTask::Threads&, BodyPtr, const BackendPtr&)>;

  void add(std::string_view method, std::string_view pattern, Route::Serve serve,
           Route::Access access = Route::Access::client);
  void add_task(std::string_view path, api::ModelType type, const Start& start);
  // Calls `start` once the model that the body names is loaded. With no `type`, any will do that
  // has a tokenizer.
  void with_backend(Caller& caller, BodyPtr body, std::optional<api::ModelType> type,
                    const Start& start);
  void serve(Caller& caller, BodyPtr body);
  void add_profile(std::string_view pattern, Profile profile);

  Frontend& frontend_;
  Profiler* profiler_;
  std::optional<SoleBackend> sole_;
  Backends* backends_ = nullptr;
  ModelTask::Threads threads_;
  DialectHost dialects_;
};

}  // namespace tandem::serving
