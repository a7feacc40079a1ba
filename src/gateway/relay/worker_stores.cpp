#include "gateway/relay/worker_stores.h"

#include <algorithm>
#include <deque>

#include "json/writer.h"
#include "serving/errors.h"

namespace tandem::gateway {
namespace {

constexpr Clock::duration kLongestChange = std::chrono::hours(24);
constexpr Clock::duration kLongestListing = seconds(30);

std::string body_naming(const std::string& model, std::string_view key, std::string_view value) {
  return JsonWriter()
      .begin_object()
      .key("model")
      .string(model)
      .key(key)
      .raw(value)
      .end_object()
      .take();
}

}  // namespace

class WorkerStores::Change {
 public:
  explicit Change(Listener listener) : listener_(std::move(listener)) {}

  [[nodiscard]] bool is_over() const { return listener_.expired(); }

  void ask(const WorkerRegistry::WorkerPtr& worker, std::string_view path,
           const std::string& body) {
    Call& call = calls_.emplace_back();
    call.worker = worker;
    if (path.empty()) {
      call.result.status = 200;
      list_models(call);
      return;
    }
    UpstreamRequest upstream = worker->request_for(path);
    upstream.body = std::make_shared<http::Body>(body);
    call.change.emplace(worker->link(), std::move(upstream), kLongestChange,
                        [this, &call](Fetch::Result result) {
                          call.result = std::move(result);
                          list_models(call);
                        });
  }

  void finish_if_answered() {
    if (answers_ < calls_.size()) return;
    if (const auto listener = std::exchange(listener_, {}).lock()) listener->on_done(failure());
  }

 private:
  struct Call {
    WorkerRegistry::WorkerPtr worker;
    std::optional<Fetch> change;
    std::optional<Fetch> listing;
    Fetch::Result result;
  };

  void list_models(Call& call) {
    call.listing.emplace(call.worker->link(), call.worker->request_for(kModelsPath),
                         kLongestListing, [this, &call](const Fetch::Result& result) {
                           call.worker->note_models(result);
                           ++answers_;
                           finish_if_answered();
                         });
  }

  [[nodiscard]] std::exception_ptr failure() const {
    if (calls_.empty()) return std::make_exception_ptr(no_available_worker());
    // The worst answer counts, and a success is worse than being unconcerned.
    const Fetch::Result& result =
        std::ranges::max_element(calls_, {}, [](const Call& call) {
          const int status = call.result.status;
          return status == 200 ? 2 : !api::is_unconcerned(status) ? 3 : status == 404 ? 1 : 0;
        })->result;
    if (result.status == 200) return nullptr;
    const bool lacks_key = result.status == 401 || result.status == 403;
    return std::make_exception_ptr(http::StatusError(
        result.status < 400 || lacks_key ? 502 : result.status, "refused_by_worker",
        lacks_key ? "A worker refused the change. Give it the gateway's --worker-api-key as its "
                    "--admin-api-key."
        : result.status == 0 ? fmt::format("A worker did not answer: {}. Try again.", result.fault)
                             : serving::read_error(result.status, result.body).what()));
  }

  Listener listener_;
  std::deque<Call> calls_;
  size_t answers_ = 0;
};

WorkerStores::WorkerStores(http::EventLoop& loop, const WorkerRegistry& registry)
    : registry_(registry), sweep_(loop, [this] { sweep(); }) {}

WorkerStores::~WorkerStores() = default;

void WorkerStores::pull(const std::string& name, Listener listener) {
  start("/api/pull", body_naming(name, "stream", "false"), std::move(listener));
}

void WorkerStores::remove(const std::string& name, Listener listener) {
  start("/api/delete", body_naming(name, "stream", "false"), std::move(listener));
}

void WorkerStores::unload(const std::string& name, Listener listener) {
  start("/api/generate", body_naming(name, "keep_alive", "0"), std::move(listener));
}

// A worker that has no model yet is not ready, and still takes a pull.
void WorkerStores::start(std::string_view path, const std::string& body, Listener listener) {
  Change& change = changes_.emplace_back(std::move(listener));
  for (const WorkerRegistry::WorkerPtr& worker : registry_.workers()) {
    const bool is_up =
        worker->is_empty() || (worker->health() == Worker::Health::ready && worker->can_resume());
    if (is_up && !worker->spec().grpc) change.ask(worker, path, body);
  }
  change.finish_if_answered();
  sweep_.set({});
}

// Closing a change's connections makes its workers stop.
void WorkerStores::sweep() {
  changes_.remove_if([](const Change& change) { return change.is_over(); });
  if (!changes_.empty()) sweep_.set(milliseconds(200));
}

}  // namespace tandem::gateway
