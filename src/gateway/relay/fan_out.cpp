#include "gateway/relay/fan_out.h"

#include <algorithm>
#include <deque>

#include "json/writer.h"

namespace tandem::gateway {
namespace {

class FanOut final : public serving::Task, public std::enable_shared_from_this<FanOut> {
 public:
  explicit FanOut(serving::Handler& handler) : handler_(handler) {}

  void ask(const Worker& worker, const serving::BodyPtr& body, Clock::duration patience) {
    const serving::RequestContext& client = handler_.context();
    UpstreamRequest upstream =
        worker.request_for(client.route->pattern, {{"X-Request-Id", client.id}});
    upstream.body = body;
    Call& call = calls_.emplace_back();
    call.url = worker.url();
    call.fetch.emplace(worker.link(), std::move(upstream), patience,
                       [this, &call](Fetch::Result result) {
                         const auto self = shared_from_this();
                         call.result = std::move(result);
                         if (++answers_ == calls_.size()) handler_.guarded([this] { respond(); });
                       });
  }

  [[nodiscard]] bool empty() const { return calls_.empty(); }

 private:
  struct Call {
    std::string url;
    std::optional<Fetch> fetch;
    Fetch::Result result;
  };

  void respond() {
    const bool all_did =
        std::ranges::all_of(calls_, [](const Call& call) { return call.result.status == 200; });
    JsonWriter json;
    json.begin_object().key("status").string(all_did ? "SUCCESS" : "FAILURE");
    json.key("workers").begin_list();
    for (const auto& [url, fetch, result] : calls_) {
      json.begin_object().key("url").string(url);
      if (result.status == 0) {
        json.key("fault").string(result.fault);
      } else {
        json.key("status").integer(result.status).key("response").raw(as_json(result.body));
      }
      json.end_object();
    }
    handler_.respond(all_did ? 200 : 502, serving::kJson, json.end_list().end_object().take());
  }

  serving::Handler& handler_;
  std::deque<Call> calls_;
  size_t answers_ = 0;
};

}  // namespace

void fan_out(serving::Handler& handler, const WorkerRegistry& registry,
             const serving::BodyPtr& body, Clock::duration patience) {
  const auto task = std::make_shared<FanOut>(handler);
  for (const WorkerRegistry::WorkerPtr& worker : registry.workers()) {
    if (worker->health() == Worker::Health::ready && !worker->spec().hosted) {
      task->ask(*worker, body, patience);
    }
  }
  if (task->empty()) throw no_available_worker();
  handler.attach(task);
}

}  // namespace tandem::gateway
