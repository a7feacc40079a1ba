#include "server/worker.h"

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <thread>

#include "base/log.h"
#include "formats/hub/resolve.h"
#include "formats/pipeline_files.h"
#include "frontend/model_routes.h"
#include "frontend/signals.h"
#include "rpc/tokenizer_archive.h"
#include "server/image_metrics.h"
#include "server/metrics.h"
#include "server/page_sender.h"
#include "server/record_file.h"
#include "server/remote_prefill.h"
#include "server/rpc_service.h"

namespace tandem::server {
namespace {

// Fills in what comes from the model's files, but for its context.
api::ServedModel describe_model(const WorkerOptions& options, const std::filesystem::path& path,
                                const Checkpoint& checkpoint) {
  api::ServedModel model = options.model;
  model.model_defaults = checkpoint.generation_defaults();
  try {
    static_cast<void>(model.sampling_defaults.resolve(model.model_defaults));
  } catch (const RequestError& error) {
    fail("{}: in its generation settings, {} Overrule it with --override-generation-config.",
         model.source, error.what());
  }
  model.tokenizer = Tokenizer::load(path);
  if (const auto& file = options.chat_template) {
    model.operator_text.chat_template = ChatTemplate::read_source(*file);
    model.chat_template.emplace(model.operator_text.chat_template, file->string(), model.tokenizer);
  } else {
    model.chat_template = ChatTemplate::of_model(model.tokenizer, model.source);
  }
  if (!model.chat_template) {
    log::info("{} has no chat template, so chat is refused. Give one with --chat-template.",
              model.source);
  }
  return model;
}

class Worker {
 public:
  Worker(const WorkerOptions& options, const Loaders& loaders)
      : options_(options),
        signals_(loop_, [this] { shut_down(); }),
        metrics_(options.model.names.front()),
        frontend_(loop_, options.frontend),
        routes_(frontend_, options.profiler),
        server_(loop_, options.http, frontend_),
        peers_(options.peers, server_.loopback_only()) {
    if (options.record) record_.emplace(*options.record);
    if (options.peers.role == Role::prefill) add_pages_route();
    frontend_.routes().add(frontend::metrics_route([this] { return gather_metrics(); }));
    if (options.grpc) {
      rpc_.emplace(frontend_, routes_, *options.grpc, options.http);
      log::info("gRPC is at {}", rpc_->url());
    }
    log::info("listening on {}; loading {}", server_.url(), options.model.source);
    if (!server_.loopback_only() && options.frontend.keys.empty()) {
      log::warn("anyone who can reach {} may use the model. Set a key with --api-key-file.",
                server_.url());
    }
    loader_ = std::jthread([this, &loaders] { load(loaders); });
  }

  void run() {
    loop_.run();
    if (load_error_) std::rethrow_exception(load_error_);
    if (engine_ && engine_->stuck()) {
      log::warn("the engine is stuck, so pages that are not on disk yet are lost.");
      std::_Exit(EXIT_FAILURE);
    }
  }

 private:
  void add_pages_route() {
    frontend_.routes().add({"POST", page_stream::kPath, frontend::Route::Access::own,
                            [this](const http::Request& request) {
                              peers_.check(request);
                              routes_.check_available();
                            },
                            [this](frontend::Handler& handler, const frontend::BodyPtr& body) {
                              PageSender::start(*senders_, handler, body->text());
                            }});
  }

  std::shared_ptr<Generator> generator_for(frontend::Caller& caller) {
    std::optional<http::Url> peer = peers_.prefill_worker_for(caller.request());
    if (peer) return remote_prefill_->generator(std::move(*peer), caller.record().id);
    return {std::shared_ptr<void>(),
            engine_.get()};  // Owns nothing: the engine outlives the routes.
  }

  // The loop's thread touches what this writes only after the call that it posts.
  void load(const Loaders& loaders) {
    try {
      const std::filesystem::path path = resolve_model(options_.model.source, Need::weights);
      const bool draws = pipeline::is_at(path);
      check_flags(options_, draws);
      const auto model = draws ? load_images(path, loaders) : load_text(path, loaders);
      model->loaded_at = std::time(nullptr);
      loop_.post([this, model] { open(model); });
    } catch (const std::exception&) {
      load_error_ = std::current_exception();
      loop_.post([this] { loop_.stop(); });
    }
  }

  std::shared_ptr<api::ServedModel> load_text(const std::filesystem::path& path,
                                              const Loaders& loaders) {
    const auto checkpoint = Checkpoint::open(path);
    auto model = std::make_shared<api::ServedModel>(describe_model(options_, path, *checkpoint));
    if (options_.grpc) tokenizer_archive_ = rpc::pack_tokenizer(path);
    EngineOptions engine_options = options_.engine;
    engine_options.observer = &metrics_;
    engine_options.fingerprinted = true;
    engine_ = loaders.text(*checkpoint, engine_options);
    model->context_length = engine_->context_length();
    model->fingerprint = engine_->fingerprint();
    if (record_) model->record = [this](std::string_view line) { record_->append(line); };
    return model;
  }

  std::shared_ptr<api::ServedModel> load_images(const std::filesystem::path& path,
                                                const Loaders& loaders) {
    auto model = std::make_shared<api::ServedModel>(options_.model);
    model->images = diffusion::ImageModel::open(path, options_.images);
    static_cast<void>(model->images->prepare({}));  // Defaults that every request would fail on.
    images_.emplace(loaders.images(model->images), options_.image_queue);
    return model;
  }

  void open_text(const std::shared_ptr<const api::ServedModel>& model) {
    senders_ = std::make_unique<PageSender::Host>(loop_, *engine_);
    remote_prefill_ =
        std::make_unique<RemotePrefill>(loop_, *engine_, peers_.key(), options_.peers.trust);
    routes_.open({model, [this](frontend::Caller& caller) { return generator_for(caller); },
                  [this] { return engine_->stuck(); }, [this] { return engine_->held_keys(); },
                  [this] { return metrics_.summary(engine_->stats()); }});
    if (rpc_) rpc_->open(*engine_, std::move(tokenizer_archive_), server_.port());
  }

  void open_images(const std::shared_ptr<const api::ServedModel>& model) {
    routes_.open({model, nullptr, [] { return false; }, [] { return std::vector<uint64_t>(); },
                  [this] { return image_summary(options_.model.names.front(), images_->stats()); },
                  &*images_});
  }

  void open(const std::shared_ptr<const api::ServedModel>& model) {
    loader_.join();
    ready_ = true;
    if (images_) {
      open_images(model);
    } else {
      open_text(model);
    }
    log::info("ready: serving {} at {}", model->names.front(), server_.url());
    if (const auto& descriptor = options_.ready_descriptor) {
      const std::string urls = server_.url() + (rpc_ ? " " + rpc_->url() : "");
      ::dprintf(*descriptor, "%s\n", urls.c_str());
    }
  }

  void shut_down() {
    if (!ready_) {
      log::info("stopped while loading");
      std::_Exit(EXIT_SUCCESS);
    }
    frontend_.drain(options_.shutdown_timeout, [this] { loop_.stop(); });
  }

  [[nodiscard]] frontend::MetricsPage gather_metrics() const {
    frontend::MetricsPage page =
        metrics_.gather(ready_ && engine_ ? std::optional(engine_->stats()) : std::nullopt);
    if (ready_ && images_) add_image_metrics(page, images_->stats());
    if (ready_ && options_.peers.role != Role::regular) {
      page.counter("tandem:pages_sent_total", "Pages sent to decode workers.",
                   senders_->pages_sent);
      page.counter("tandem:pages_received_total", "Pages taken from prefill workers.",
                   remote_prefill_->pages_received());
      page.counter("tandem:remote_prefill_failures_total",
                   "Requests whose prompt had to be computed here.", remote_prefill_->failures());
    }
    page.add_http(server_, frontend_);
    return page;
  }

  // Each outlives those after it, which call it.
  const WorkerOptions& options_;
  http::EventLoop loop_;
  frontend::StopSignals signals_;
  Metrics metrics_;
  std::optional<RecordFile> record_;
  std::unique_ptr<Engine> engine_;
  std::optional<diffusion::ImageWorker> images_;  // In its place.
  std::unique_ptr<PageSender::Host> senders_;
  std::unique_ptr<RemotePrefill> remote_prefill_;
  std::string tokenizer_archive_;
  std::exception_ptr load_error_;
  bool ready_ = false;
  frontend::Frontend frontend_;
  frontend::ModelRoutes routes_;
  http::Server server_;
  Peers peers_;
  std::optional<RpcService> rpc_;
  std::jthread loader_;
};

}  // namespace

void check_flags(const WorkerOptions& options, bool draws) {
  const std::string& flag = draws ? options.text_flag : options.image_flag;
  if (flag.empty()) return;
  fail<UsageError>("{} is {} model, which takes no {}. Leave it out.", options.model.source,
                   draws ? "an image" : "a language", flag);
}

void run_worker(const WorkerOptions& options, const Loaders& loaders) {
  Worker(options, loaders).run();
  log::info("stopped");
}

}  // namespace tandem::server
