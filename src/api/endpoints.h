#pragma once

#include <span>
#include <string_view>

#include "api/backend.h"
#include "serving/offload.h"
#include "serving/routes.h"

namespace tandem::api {

// A POST route that needs a model. A worker serves each row of the table, and a gateway relays
// each.
struct Endpoint {
  // Responds, or attaches a task that will. `model` is of the endpoint's type.
  using Start = void (*)(serving::ResponseSink& sink, serving::WorkQueues& queues,
                         serving::BodyPtr body, const ModelLease& model);

  std::string_view path;
  const ModelType* model_type;
  Start start;
  // The endpoint generates text, so a gateway routes it by prefix and splits its prefill.
  bool generates = false;
  bool resumes = generates;  // Another worker can finish its stream.
  // A worker accepts a model of any type here, if the model has a tokenizer.
  bool needs_only_tokenizer = false;
  // The body may be multipart/form-data.
  bool takes_form = false;
  std::string_view operation{};  // This is the word for it in a trace.

  // Returns the request's Content-Type if its body is a form, and nothing if it is taken as JSON.
  [[nodiscard]] std::string_view form_type(const http::Request& request) const;
};

std::span<const Endpoint> endpoints();

// Returns the row of endpoints() with this path, which must be there.
const Endpoint& endpoint_at(std::string_view path);

}  // namespace tandem::api
