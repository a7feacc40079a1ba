#pragma once

#include <map>
#include <mutex>

#include "hub/local_models.h"
#include "worker/pool/model_pool.h"

namespace tandem::worker {

// A pool of whichever models are on this machine, which may come and go.
class LocalPool final : public ModelPool, private api::ModelStore {
 public:
  // `defaults` has the operator's settings for every model. The loop calls `ready` once the first
  // scan has ended.
  LocalPool(http::EventLoop& loop, const WorkerOptions& options, api::ServedModel defaults,
            const Loaders& loaders, std::function<void()> ready);

  [[nodiscard]] api::ModelStore* store() override { return this; }
  [[nodiscard]] bool stuck() const override;
  [[nodiscard]] bool is_working() const override { return jobs_ > 0 || ModelPool::is_working(); }

 private:
  struct Seen {
    hub::LocalModel files;
    ModelStamp stamp;
    std::string fault;  // This is empty if the model is offered.
  };

  void rescan(Listener listener) override;
  void pull(const std::string& name, Listener listener) override;
  void remove(const std::string& name, Listener listener) override;

  void submit(serving::WorkQueue& queue, std::function<void()> work,
              std::function<void(const std::exception_ptr&)> done);
  // These three run off the loop.
  void scan();
  [[nodiscard]] PoolMember describe(const hub::LocalModel& files) const;
  void download(const std::string& name, const Listener& listener);

  http::EventLoop& loop_;
  const WorkerOptions& options_;
  api::ServedModel defaults_;
  int jobs_ = 0;
  std::vector<Listener> next_scan_;  // These wait for a scan that has not begun.
  bool scanning_ = false;
  std::shared_ptr<api::ChangeListener> first_scan_;
  std::shared_ptr<api::ChangeListener> own_scan_;
  mutable http::Timer scan_soon_;
  std::mutex seen_mutex_;
  std::map<std::string, Seen> seen_;
  serving::WorkQueue scanner_{1, SIZE_MAX};
  serving::WorkQueue downloaders_{2, 16};
};

}  // namespace tandem::worker
