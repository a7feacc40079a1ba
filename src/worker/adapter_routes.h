#pragma once

#include "api/model_routes.h"
#include "worker/kinds/text_runner.h"
#include "worker/single_model.h"

namespace tandem::worker {

// vLLM's routes that load and unload LoRA adapters, for admins.
class AdapterRoutes {
 public:
  static constexpr size_t kMostAdapters = 256;

  AdapterRoutes(serving::Frontend& frontend, const api::ModelRoutes& routes);
  AdapterRoutes(const AdapterRoutes&) = delete;
  AdapterRoutes& operator=(const AdapterRoutes&) = delete;

  // Until this is called, the routes ask for --enable-lora. Both arguments must outlive this.
  void open(SingleModel& models, const TextRunner& runner) {
    models_ = &models;
    runner_ = &runner;
  }

 private:
  void load(serving::Handler& handler, api::Fields body);
  void unload(serving::Handler& handler, api::Fields body);
  void check_place_for(const std::string& name, bool replaces) const;

  http::EventLoop& loop_;
  SingleModel* models_ = nullptr;
  const TextRunner* runner_ = nullptr;
  serving::WorkQueue loader_{1, kMostAdapters};
};

}  // namespace tandem::worker
