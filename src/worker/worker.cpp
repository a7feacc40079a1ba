#include "worker/worker.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "api/model_routes.h"
#include "base/log.h"
#include "rpc/tokenizer_archive.h"
#include "serving/auth/reloader.h"
#include "serving/auth/usage.h"
#include "serving/signals.h"
#include "worker/adapter_routes.h"
#include "worker/grpc/rpc_service.h"
#include "worker/kinds/text_runner.h"
#include "worker/kv_transfer/page_sender.h"
#include "worker/kv_transfer/remote_prefill.h"
#include "worker/pool/local_pool.h"
#include "worker/record_file.h"
#include "worker/single_model.h"

namespace tandem::worker {
namespace {

class Worker {
 public:
  Worker(const WorkerOptions& options, const Loaders& loaders)
      : options_(options),
        signals_(
            loop_, [this] { shut_down(); }, [this] { reloader_.reload(); }),
        reloader_(loop_, options.frontend.keys, options.http.tls),
        metrics_(options.on_demand ? "" : options.model.names.front()),
        frontend_(loop_, options.frontend),
        routes_(frontend_, options.profiler, options.endpoints),
        adapter_routes_(frontend_, routes_),
        server_(loop_, options.http, frontend_),
        peers_(options.peers, server_.loopback_only()) {
    frontend_.listens_on(server_);
    if (options.record) record_.emplace(*options.record);
    if (options.peers.role == Role::prefill) add_pages_route();
    frontend_.routes().add(serving::metrics_route([this] { return gather_metrics(); }));
    serving::add_usage_route(frontend_);
    if (options.grpc) {
      rpc_.emplace(frontend_, routes_, *options.grpc, options.http);
      log::info("gRPC is at {}", rpc_->url());
    }
    log::info("listening on {}; loading {}; {}", server_.url(),
              options.on_demand      ? "models on demand"
              : options.pool.empty() ? options.model.source
                                     : fmt::format("{} models", options.pool.size()),
              routes_.history().description);
    if (!server_.loopback_only() && options.frontend.keys.empty()) {
      log::warn("anyone who can reach {} may use the model. Set a key with --api-key-file.",
                server_.url());
    }
    if (options.on_demand) {
      start_local_pool(loaders);
    } else if (options.pool.empty()) {
      loader_ = std::jthread([this, &loaders] { load(loaders); });
    } else {
      start_pool(loaders);
    }
  }

  void run() {
    loop_.run();
    if (load_error_) std::rethrow_exception(load_error_);
    if (pool_ ? pool_->stuck() : model_ && model_->stuck()) {
      log::warn("the engine is stuck, so pages that are not on disk yet are lost.");
      std::_Exit(EXIT_FAILURE);
    }
    if (pool_ && pool_->is_working()) {
      pool_->unload_idle();
      stop_while_loading();
    }
  }

 private:
  void add_pages_route() {
    frontend_.routes().add({"POST", page_stream::kPath, serving::Route::Access::own,
                            [this](const http::Request& request) {
                              peers_.check(request);
                              routes_.check_available();
                            },
                            [this](serving::Handler& handler, const serving::BodyPtr& body) {
                              handler.context().report->operation = "prefill";
                              handler.context().report->model = options_.model.names.front();
                              PageSender::start(*senders_, handler, body->text());
                            }});
  }

  [[noreturn]] static void stop_while_loading() {
    log::info("stopped while loading");
    std::_Exit(EXIT_SUCCESS);
  }

  api::ServedModel with_record(api::ServedModel model) {
    if (record_) model.record = [this](std::string_view line) { record_->append(line); };
    return model;
  }

  void start_pool(const Loaders& loaders) {
    std::vector<PoolMember> members = options_.pool;
    std::string names;
    for (PoolMember& member : members) {
      member.model = with_record(std::move(member.model));
      names += (names.empty() ? "" : ", ") + member.model.names.front();
    }
    pool_ =
        std::make_unique<ModelPool>(loop_, options_, std::move(members), loaders, [this, names] {
          const auto has_failed = [](const auto& model) { return model.status == "failed"; };
          if (std::ranges::all_of(pool_->offered(), has_failed)) {
            load_error_ = std::make_exception_ptr(
                Error("none of the models can be served. The lines above say why."));
            loop_.stop();
            return;
          }
          routes_.open(*pool_);
          announce(names);
        });
  }

  void start_local_pool(const Loaders& loaders) {
    pool_ =
        std::make_unique<LocalPool>(loop_, options_, with_record(options_.model), loaders, [this] {
          routes_.open(*pool_);
          const size_t count = pool_->offered().size();
          if (count == 0)
            log::info(
                "there is no model on this machine yet. Get one with 'tandem pull MODEL', or in "
                "the console.");
          announce(fmt::format("{} model{}", count, count == 1 ? "" : "s"));
        });
  }

  // The loop's thread reads what this writes only after the call that this posts.
  void load(const Loaders& loaders) {
    try {
      const HostedModel hosted(options_, with_record(options_.model));
      if (options_.grpc) {
        hosted.stamp().guard([&] { tokenizer_archive_ = rpc::pack_tokenizer(hosted.path()); });
      }
      model_ =
          hosted.load(loaders, options_.memory_budget.value_or(loaders.usable_memory), metrics_);
      for (const NamedAdapter& named : options_.adapters)
        adapters_.push_back(dynamic_cast<TextRunner&>(*model_).adapted(named));
      loop_.post([this] { open(); });
    } catch (const std::exception&) {
      load_error_ = std::current_exception();
      loop_.post([this] { loop_.stop(); });
    }
  }

  void open() {
    loader_.join();
    routes_.open(single_.emplace(*model_));
    if (auto* text = dynamic_cast<TextRunner*>(model_.get())) open_engine_services(*text);
    announce(options_.model.names.front());
  }

  // Only a language model has a KV cache to transfer, and a gRPC service.
  void open_engine_services(TextRunner& runner) {
    for (api::ModelLease& adapted : std::exchange(adapters_, {}))
      single_->add_adapter(std::move(adapted));
    if (options_.engine.model.takes_adapters) adapter_routes_.open(*single_, runner);
    Engine& engine = runner.engine();
    senders_ = std::make_unique<PageSender::Host>(loop_, engine);
    remote_prefill_ =
        std::make_unique<RemotePrefill>(loop_, engine, peers_.key(), options_.peers.trust);
    runner.divert([this](const serving::RequestContext& client) {
      std::optional<http::Url> peer = peers_.prefill_worker_for(client.request);
      return peer ? remote_prefill_->generator(std::move(*peer), client.onward_headers(true))
                  : nullptr;
    });
    if (rpc_) rpc_->open(engine, std::move(tokenizer_archive_), server_.port());
  }

  void announce(const std::string& names) {
    ready_ = true;
    log::info("ready: serving {} at {}", names, server_.url());
    if (const auto& descriptor = options_.ready_descriptor) {
      const std::string urls = server_.url() + (rpc_ ? " " + rpc_->url() : "");
      ::dprintf(*descriptor, "%s\n", urls.c_str());
    }
  }

  void shut_down() {
    if (!ready_) stop_while_loading();
    frontend_.drain(options_.shutdown_timeout, [this] { loop_.stop(); });
  }

  [[nodiscard]] serving::MetricsPage gather_metrics() const {
    serving::MetricsPage page =
        pool_ ? pool_->gather_metrics() : metrics_.gather(ready_ ? model_.get() : nullptr);
    if (ready_ && options_.peers.role != Role::regular) {
      page.counter("tandem:pages_sent_total", "Pages sent to decode workers.",
                   senders_->pages_sent);
      page.counter("tandem:pages_received_total", "Pages taken from prefill workers.",
                   remote_prefill_->pages_received());
      page.counter("tandem:remote_prefill_failures_total",
                   "Requests whose prompt had to be computed here.", remote_prefill_->failures());
    }
    page.add_server(server_, frontend_);
    return page;
  }

  // Each member outlives those after it, which call it.
  const WorkerOptions& options_;
  http::EventLoop loop_;
  serving::Signals signals_;
  serving::Reloader reloader_;
  Metrics metrics_;
  std::optional<RecordFile> record_;
  std::unique_ptr<ModelRunner> model_;
  std::vector<api::ModelLease> adapters_;  // These wait here until the model is open.
  std::optional<SingleModel> single_;
  std::unique_ptr<ModelPool> pool_;  // A pool replaces the three members above.
  std::unique_ptr<PageSender::Host> senders_;
  std::unique_ptr<RemotePrefill> remote_prefill_;
  std::string tokenizer_archive_;
  std::exception_ptr load_error_;
  bool ready_ = false;
  serving::Frontend frontend_;
  api::ModelRoutes routes_;
  AdapterRoutes adapter_routes_;
  http::Server server_;
  Peers peers_;
  std::optional<RpcService> rpc_;
  std::jthread loader_;
};

}  // namespace

void run_worker(const WorkerOptions& options, const Loaders& loaders) {
  Worker(options, loaders).run();
  log::info("stopped");
}

}  // namespace tandem::worker
