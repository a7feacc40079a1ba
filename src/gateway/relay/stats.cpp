#include "gateway/relay/stats.h"

#include <deque>

#include "json/writer.h"
#include "serving/console.h"

namespace tandem::gateway {
namespace {

constexpr Clock::duration kPatience = seconds(2);

class Gathering final : public serving::Task, public std::enable_shared_from_this<Gathering> {
 public:
  explicit Gathering(serving::Handler& handler) : handler_(handler) {}

  void ask(const Worker& worker, bool shows_url) {
    Entry& entry = entries_.emplace_back();
    JsonWriter& json = entry.json;
    json.begin_object().key("name").string(shows_url ? worker.url() : worker.id());
    json.key("model").string(worker.models().empty() ? "" : worker.models().front().id);
    json.key("role").string(role_name(worker.spec().role));
    json.key("load").integer(worker.load);
    entry.status = worker.status();
    if (!worker.can_resume() || worker.health() != Worker::Health::ready) return;
    ++awaited_;
    entry.fetch.emplace(worker.link(), worker.request_for(serving::kStatsPath), kPatience,
                        [this, &entry](const Fetch::Result& result) {
                          const auto self = shared_from_this();
                          --awaited_;
                          handler_.guarded([&] {
                            const auto stats = api::Fields::body_reader().read(result.body);
                            if (result.status == 200 && stats)
                              entry.json.key("stats").value(*stats);
                            // The worker's health checks may take minutes to find that out.
                            if (result.status == 0) entry.status = "unreachable";
                            respond_if_complete();
                          });
                        });
  }

  void respond_if_complete() {
    if (awaited_ > 0) return;
    JsonWriter json;
    json.begin_object().key("workers").begin_list();
    for (Entry& entry : entries_) {
      json.raw(entry.json.key("status").string(entry.status).end_object().take());
    }
    handler_.respond(200, serving::kJson, json.end_list().end_object().take());
  }

 private:
  struct Entry {
    JsonWriter json;
    std::string_view status;
    std::optional<Fetch> fetch;
  };

  serving::Handler& handler_;
  std::deque<Entry> entries_;
  int awaited_ = 0;
};

}  // namespace

void gather_stats(serving::Handler& handler, const WorkerRegistry& registry, bool shows_urls) {
  const auto gathering = std::make_shared<Gathering>(handler);
  handler.attach(gathering);
  for (const WorkerRegistry::WorkerPtr& worker : registry.workers())
    gathering->ask(*worker, shows_urls);
  gathering->respond_if_complete();
}

}  // namespace tandem::gateway
