#pragma once

#include <span>
#include <string_view>

#include "api/served_model.h"
#include "serving/model_task.h"

namespace tandem::serving {

// A POST route that needs a model's tokenizer. A worker has them all, and so has a gateway for its
// gRPC workers.
struct Endpoint {
  std::string_view path;
  bool generates;
  ModelTask::Reading (*read)(std::string_view body, const api::ServedModel& model,
                             std::string_view request_id, std::string_view tenant);
};

std::span<const Endpoint> endpoints();

}  // namespace tandem::serving
