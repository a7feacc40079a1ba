#pragma once

#include <functional>
#include <memory>

#include "api/served_model.h"
#include "engine/generator.h"
#include "serving/request_context.h"

namespace tandem::api {

// A loaded model, as an endpoint sees it. Each ModelType has one subclass, which adds the means to
// run such a model, and to which the endpoints of that type cast it.
struct Backend {
  virtual ~Backend() = default;

  std::shared_ptr<const ServedModel> model;
};

// The model stays loaded while its lease is held. Any thread may release it.
using ModelLease = std::shared_ptr<const Backend>;

struct TextBackend final : Backend {
  // Returns the generator for one client, confined to its tenant. It may refuse the request.
  [[nodiscard]] std::shared_ptr<Generator> generator_for(
      const serving::RequestContext& client) const {
    return client.tenant.confine(make_generator(client), client.share);
  }

  std::function<std::shared_ptr<Generator>(const serving::RequestContext& client)> make_generator;
};

}  // namespace tandem::api
