#include "gateway/backends/rpc_link.h"

#include <algorithm>

#include "api/endpoints.h"
#include "api/openai/models.h"
#include "api/prompt_keys.h"
#include "gateway/backends/model_loader.h"
#include "gateway/backends/remote_generator.h"
#include "gateway/backends/rpc_response.h"
#include "serving/console.h"
#include "serving/errors.h"

namespace tandem::gateway {

struct RpcLinks::Shared {
  const GatewayOptions& options;
  std::shared_ptr<rpc::Queue> queue;
  serving::WorkQueues& work;
  ModelLoader::Host loaders;
};

namespace {

namespace wire = rpc::wire;
using serving::kJson;
using Response = std::shared_ptr<RpcResponse>;

// This task waits for a unary gRPC method.
struct Query final : serving::Task {
  std::optional<RpcFetch> fetch;
};

void tell_health(RpcResponse& response, const std::string& message) {
  const auto health = rpc::parse<wire::HealthCheckResponse>(message);
  if (health.healthy()) {
    response.respond(200, kJson, "{}");
  } else {
    response.respond(503, kJson, serving::error_json({503, health.code(), health.message()}));
  }
}

void tell_cached_prefixes(RpcResponse& response, const std::string& message) {
  response.respond(200, kJson, rpc::parse<wire::GetHoldingsResponse>(message).holdings());
}

void tell_stats(RpcResponse& response, const std::string& message) {
  response.respond(200, kJson, rpc::parse<wire::GetStatsResponse>(message).stats());
}

void tell_profile(RpcResponse& response, const std::string& message) {
  const auto profile = rpc::parse<wire::ProfileResponse>(message);
  response.respond(profile.success() ? 200 : 500, kJson, profile.message());
}

// Serves an endpoint as a worker would, with the gRPC worker for its generator.
void start_task(const api::Endpoint& endpoint, const UpstreamRequest& upstream,
                const RemoteGenerator::Target& target, serving::WorkQueues& queues,
                RpcResponse& response) {
  auto generator = std::make_shared<RemoteGenerator>(target);
  response.hold_head_until([generator] { return generator->accepted(); });
  const auto backend = std::make_shared<api::TextBackend>();
  backend->model = {target.model, &target.model->served};
  backend->make_generator = [generator](const serving::RequestContext& /*client*/) {
    return generator;
  };
  endpoint.start(response, queues, std::make_shared<http::Body>(upstream.whole_body()), backend);
}

// Gives a gRPC worker an HTTP API, by reading requests and writing replies in the gateway.
class RpcLink final : public Link {
 public:
  RpcLink(RpcLinks::Shared& shared, http::Url url)
      : shared_(shared),
        url_(std::move(url)),
        client_(std::make_shared<rpc::Client>(
            shared.queue, url_.authority_with_port(),
            url_.tls ? std::optional(http::trusted_pem(shared.options.worker_certificates))
                     : std::nullopt)),
        loader_(std::make_shared<ModelLoader>(shared.loaders, client_)) {}

  [[nodiscard]] http::EventLoop& loop() const override { return shared_.work.loop; }

  [[nodiscard]] std::string pages_url() const override {
    http::Url url = url_;
    if (const auto& model = loader_->model()) url.port = static_cast<int>(model->info.http_port());
    return url.text();
  }

  std::unique_ptr<Call> send(UpstreamRequest upstream, Listener& listener) override {
    const auto response = std::make_shared<RpcResponse>(loop(), upstream, listener);
    response->guarded([&] { upstream.body ? post(upstream, response) : get(upstream, response); });
    return response->call();
  }

 private:
  using Tell = std::function<void(RpcResponse& response, const std::string& message)>;
  using Use = std::function<void(RpcResponse& response, const ModelLoader& loader)>;

  void get(const UpstreamRequest& upstream, const Response& response) {
    if (upstream.path == kModelsPath) {
      with_fresh_model(upstream, response, [](RpcResponse& waiting, const ModelLoader& loader) {
        waiting.respond(
            200, kJson,
            api::openai::list_models({{{{loader.model(), &loader.model()->served}, ""}}}));
      });
    } else if (upstream.path == api::kCachedPrefixesPath) {
      ask("GetHoldings", "", upstream, response, tell_cached_prefixes);
    } else if (upstream.path == serving::kStatsPath) {
      ask("GetStats", "", upstream, response, tell_stats);
    } else {
      ask("HealthCheck", "", upstream, response, tell_health);
    }
  }

  void with_fresh_model(const UpstreamRequest& upstream, const Response& response, Use use) {
    ask("GetModelInfo", "", upstream, response,
        [loader = loader_, metadata = upstream.headers, use = std::move(use)](
            RpcResponse& asker, const std::string& info) {
          loader->load(info, metadata,
                       [&loaded = *loader, weak = asker.weak_from_this(),
                        use](const std::exception_ptr& error) {
                         const Response waiting = weak.lock();
                         if (!waiting || waiting->stage() == RpcResponse::Stage::answered) return;
                         try {
                           if (error) std::rethrow_exception(error);
                           use(*waiting, loaded);
                         } catch (const std::exception& fault) {
                           waiting->report(RpcFailure({rpc::Code::internal, fault.what(), {}}));
                         }
                       });
        });
  }

  void post(const UpstreamRequest& upstream, const Response& response) {
    const auto endpoints = shared_.options.endpoints;
    const auto endpoint = std::ranges::find(endpoints, upstream.path, &api::Endpoint::path);
    if (endpoint != endpoints.end() && endpoint->model_type == &api::kTextModel) {
      serve(*endpoint, upstream, response);
    } else if (upstream.path == "/start_profile") {
      wire::StartProfileRequest request;
      request.set_json(upstream.whole_body());
      ask("StartProfile", request.SerializeAsString(), upstream, response, tell_profile);
    } else if (upstream.path == "/stop_profile") {
      ask("StopProfile", "", upstream, response, tell_profile);
    } else {
      throw http::StatusError(
          404, "unknown_route",
          fmt::format("This model's gRPC worker has no {}. Add the worker by its HTTP URL.",
                      upstream.path));
    }
  }

  // Only a worker that has listed its model is sent requests, so the model is there.
  void serve(const api::Endpoint& endpoint, const UpstreamRequest& upstream,
             const Response& response) {
    response->on_unlike_worker([loader = loader_] { loader->note_stale(); });
    const auto start = [&queues = shared_.work, client = client_, &endpoint, upstream](
                           RpcResponse& waiting, const ModelLoader& loader) {
      waiting.guarded([&] {
        start_task(endpoint, upstream, {client, loader.model(), upstream.headers}, queues, waiting);
      });
    };
    if (loader_->stale()) {
      with_fresh_model(upstream, response, start);
    } else {
      start(*response, *loader_);
    }
  }

  void ask(std::string_view method, std::string message, const UpstreamRequest& upstream,
           const Response& response, Tell tell) {
    const auto query = std::make_shared<Query>();
    response->attach(query);
    query->fetch.emplace(loop(), *client_,
                         rpc::Client::Request{std::string(rpc::kService).append(method),
                                              upstream.headers, std::move(message), std::nullopt},
                         [&waiting = *response, tell = std::move(tell)](
                             const std::vector<std::string>& messages, const rpc::Status& status) {
                           waiting.guarded([&] {
                             if (status.code != rpc::Code::ok) throw RpcFailure(status);
                             tell(waiting, messages.empty() ? "" : messages.front());
                           });
                         });
  }

  RpcLinks::Shared& shared_;
  http::Url url_;
  std::shared_ptr<const rpc::Client> client_;
  std::shared_ptr<ModelLoader> loader_;
};

}  // namespace

RpcLinks::RpcLinks(serving::WorkQueues& queues, const GatewayOptions& options)
    : shared_(new Shared{options, rpc::make_client_queue(), queues, {queues.loop, {}}}) {}

RpcLinks::~RpcLinks() = default;

std::unique_ptr<Link> RpcLinks::make(const http::Url& url) {
  return std::make_unique<RpcLink>(*shared_, url);
}

}  // namespace tandem::gateway
