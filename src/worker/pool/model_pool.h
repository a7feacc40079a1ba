#pragma once

#include <deque>

#include "api/model_source.h"
#include "serving/work_queue.h"
#include "worker/hosted_model.h"
#include "worker/metrics.h"

namespace tandem::worker {

// Several models in one memory budget. Each is loaded when it is first asked for, in the order of
// asking, and unloaded when another needs its memory or its time is up. It belongs to the loop's
// thread.
class ModelPool : public api::ModelSource {
 public:
  // Opens the members, and loads the pinned ones. The loop calls `ready` when each has been tried.
  // `options`, `loaders` and the loop must outlive the pool, and the pool every lease.
  ModelPool(http::EventLoop& loop, const WorkerOptions& options, std::vector<PoolMember> members,
            const Loaders& loaders, std::function<void()> ready);

  [[nodiscard]] std::vector<api::OfferedModel> offered() const override;
  [[nodiscard]] api::ModelLease sole() const override { return nullptr; }
  api::ModelLease lease(size_t index, std::weak_ptr<Ready> ready) override;
  void keep(size_t index, std::optional<http::Clock::duration> time) override;
  [[nodiscard]] bool has_changed(size_t index) const override;
  [[nodiscard]] bool stuck() const override;
  [[nodiscard]] std::vector<uint64_t> cached_prefixes(uint64_t publisher) const override;
  [[nodiscard]] std::string stats() const override;

  [[nodiscard]] serving::MetricsPage gather_metrics() const;

  // Tells whether a download or a load is under way, which the destructor would wait for.
  [[nodiscard]] virtual bool is_working() const;
  // Unloads the models that nobody holds, which writes their pages to the disk.
  void unload_idle();

 protected:
  void add(PoolMember member);
  // Stops offering the model that has this name. Requests that have it or wait for it go on.
  void retire(const std::string& name);

 private:
  struct Slot {
    Slot(PoolMember member, std::optional<http::Clock::duration> idle_timeout);

    [[nodiscard]] const std::string& name() const { return named->names.front(); }
    [[nodiscard]] std::string_view status() const;
    [[nodiscard]] bool is_wanted() const;

    std::shared_ptr<const api::ServedModel> named;
    bool pinned;
    std::optional<std::filesystem::path> path;
    MemoryNeed need;
    bool retired = false;
    Metrics metrics;
    std::shared_ptr<const HostedModel> hosted;
    std::shared_ptr<ModelRunner> loaded;
    std::vector<std::weak_ptr<Ready>> waiters;

    bool opening = false;
    bool loading = false;
    bool evicting = false;  // The model takes no new request, so that it becomes idle.
    int users = 0;
    http::Clock::time_point last_use;
    std::optional<http::Clock::duration> keep_time;
    std::exception_ptr failure;
    http::Clock::time_point failed_at;
    uint64_t loads = 0;
    uint64_t unloads = 0;
  };

  api::ModelLease take(size_t index);
  void await(size_t index, std::weak_ptr<Ready> ready);
  void open(size_t index);
  void reopen(size_t index);
  void advance();
  void unload_expired();
  void close_if_unused(size_t index);
  bool try_to_load(size_t index, bool is_first);
  void load(size_t index, uint64_t budget, std::span<const size_t> evictions);
  void serve_waiters(size_t index);
  void give_up(size_t index, const http::StatusError& refusal);
  void give_up(size_t index, std::string_view cause);
  [[nodiscard]] uint64_t unpinned_bytes() const;
  [[nodiscard]] uint64_t share_for(const MemoryNeed& need) const;
  [[nodiscard]] uint64_t bytes_in_use(bool only_pinned) const;

  http::EventLoop& loop_;
  const WorkerOptions& options_;
  const Loaders& loaders_;
  uint64_t budget_;
  std::function<void()> ready_;
  std::deque<Slot> slots_;
  std::vector<size_t> offered_;  // These slots are not retired.
  std::deque<size_t> line_;      // These models are open, and wait to be loaded.
  http::Timer recheck_;
  http::Timer expiry_;
  serving::WorkQueue openers_;
  serving::WorkQueue loader_{1, SIZE_MAX};
};

}  // namespace tandem::worker
