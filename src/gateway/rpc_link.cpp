#include "gateway/rpc_link.h"

#include <algorithm>

#include "api/openai.h"
#include "frontend/console.h"
#include "frontend/endpoints.h"
#include "frontend/prompt_keys.h"
#include "gateway/model_loader.h"
#include "gateway/remote_generator.h"
#include "gateway/rpc_response.h"

namespace tandem::gateway {

struct RpcLinks::Shared {
  const GatewayOptions& options;
  std::shared_ptr<rpc::Queue> queue;
  frontend::ModelTask::Threads threads;
  ModelLoader::Host loaders;
};

namespace {

namespace wire = rpc::wire;
using frontend::kJson;
using Response = std::shared_ptr<RpcResponse>;

// A response's wait for a method with one message each way.
struct Query final : frontend::Task {
  std::optional<RpcFetch> fetch;
};

void tell_health(RpcResponse& response, const std::string& message) {
  const auto health = rpc::parse<wire::HealthCheckResponse>(message);
  if (health.healthy()) {
    response.respond(200, kJson, "{}");
  } else {
    response.respond(503, kJson,
                     api::openai::make_error(503, health.code(), health.message()).body);
  }
}

void tell_holdings(RpcResponse& response, const std::string& message) {
  response.respond(200, kJson, rpc::parse<wire::GetHoldingsResponse>(message).holdings());
}

void tell_stats(RpcResponse& response, const std::string& message) {
  response.respond(200, kJson, rpc::parse<wire::GetStatsResponse>(message).stats());
}

void tell_profile(RpcResponse& response, const std::string& message) {
  const auto profile = rpc::parse<wire::ProfileResponse>(message);
  response.respond(profile.success() ? 200 : 500, kJson, profile.message());
}

void start_task(const frontend::Endpoint& endpoint, const Errand& errand,
                const RemoteGenerator::Target& target, frontend::ModelTask::Threads& threads,
                RpcResponse& response) {
  const auto generator = std::make_shared<RemoteGenerator>(target);
  // The reply refers to the model, which this keeps for as long as the response.
  response.hold_head_until([generator] { return generator->accepted(); });
  response.set_owner(errand.owner);
  frontend::ModelTask::start(response, threads, errand.body, generator,
                             [&endpoint, errand, model = target.model](std::string_view /*body*/) {
                               std::string body;
                               errand.append_body(body);
                               // The salt in the body is the tenant's own already.
                               return endpoint.read(
                                   body, model->served,
                                   http::find_header(errand.headers, "X-Request-Id"), "");
                             });
}

// Does for a gRPC worker what its HTTP API would: it reads requests, and writes replies.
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

  [[nodiscard]] http::EventLoop& loop() const override { return shared_.threads.loop; }

  [[nodiscard]] std::string pages_url() const override {
    http::Url url = url_;
    if (const auto& model = loader_->model()) url.port = static_cast<int>(model->info.http_port());
    return url.text();
  }

  std::unique_ptr<Call> send(Errand errand, Listener& listener) override {
    const auto response = std::make_shared<RpcResponse>(loop(), listener);
    response->guarded([&] { errand.body ? post(errand, response) : get(errand, response); });
    return response->call();
  }

 private:
  using Tell = std::function<void(RpcResponse& response, const std::string& message)>;
  using Use = std::function<void(RpcResponse& response, const ModelLoader& loader)>;

  void get(const Errand& errand, const Response& response) {
    if (errand.path == kModelsPath) {
      with_fresh_model(errand, response, [](RpcResponse& waiting, const ModelLoader& loader) {
        waiting.respond(
            200, kJson,
            api::openai::list_models({{{{loader.model(), &loader.model()->served}, ""}}}));
      });
    } else if (errand.path == frontend::kHoldingsPath) {
      ask("GetHoldings", "", errand, response, tell_holdings);
    } else if (errand.path == frontend::kStatsPath) {
      ask("GetStats", "", errand, response, tell_stats);
    } else {
      ask("HealthCheck", "", errand, response, tell_health);
    }
  }

  void with_fresh_model(const Errand& errand, const Response& response, Use use) {
    ask("GetModelInfo", "", errand, response,
        [loader = loader_, metadata = errand.headers, use = std::move(use)](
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

  void post(const Errand& errand, const Response& response) {
    const auto endpoints = frontend::endpoints();
    const auto endpoint = std::ranges::find(endpoints, errand.path, &frontend::Endpoint::path);
    if (endpoint != endpoints.end()) {
      serve(*endpoint, errand, response);
    } else if (errand.path == "/start_profile") {
      wire::StartProfileRequest request;
      errand.append_body(*request.mutable_json());
      ask("StartProfile", request.SerializeAsString(), errand, response, tell_profile);
    } else if (errand.path == "/stop_profile") {
      ask("StopProfile", "", errand, response, tell_profile);
    } else {
      const std::string message = fmt::format(
          "This model's gRPC worker has no {}. Add the worker by its HTTP URL.", errand.path);
      response->respond(404, kJson, api::openai::make_error(404, "unknown_route", message).body);
    }
  }

  // Only a worker that has listed its model is sent requests, so the model is there.
  void serve(const frontend::Endpoint& endpoint, const Errand& errand, const Response& response) {
    response->on_unlike_worker([loader = loader_] { loader->note_stale(); });
    const auto start = [&threads = shared_.threads, client = client_, &endpoint, errand](
                           RpcResponse& waiting, const ModelLoader& loader) {
      waiting.guarded([&] {
        start_task(endpoint, errand, {client, loader.model(), errand.headers}, threads, waiting);
      });
    };
    if (loader_->stale()) {
      with_fresh_model(errand, response, start);
    } else {
      start(*response, *loader_);
    }
  }

  void ask(std::string_view method, std::string message, const Errand& errand,
           const Response& response, Tell tell) {
    const auto query = std::make_shared<Query>();
    response->attach(query);
    query->fetch.emplace(loop(), *client_,
                         rpc::Client::Request{std::string(rpc::kService).append(method),
                                              errand.headers, std::move(message), std::nullopt},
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

RpcLinks::RpcLinks(http::EventLoop& loop, const GatewayOptions& options)
    : shared_(new Shared{options, rpc::make_client_queue(), {.loop = loop}, {loop, {}}}) {}

RpcLinks::~RpcLinks() = default;

std::unique_ptr<Link> RpcLinks::make(const http::Url& url) {
  return std::make_unique<RpcLink>(*shared_, url);
}

}  // namespace tandem::gateway
