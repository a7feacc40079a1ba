#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <limits>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>

#include "base/error.h"
#include "base/fair_share.h"
#include "base/request_counts.h"

namespace tandem {

// A bounded queue of cancellable requests for one model's thread, which batches them as it likes.
// A request stays in the queue while it runs, until it is finished or cancelled. API keys take
// turns. Any thread may call the queue.
template <class Request>
class RequestQueue {
 public:
  struct Entry {
    Request request;
    int64_t weight = 0;
    Share share;
    bool started = false;   // The model's thread sets this, within wait().
    std::stop_source stop;  // A cancellation requests this stop.
  };
  using EntryPtr = std::shared_ptr<Entry>;
  using Entries = std::list<EntryPtr>;
  // Words the error for a queue that is full, given what it holds. It runs under the queue's lock.
  using Refusal = std::function<BusyError(size_t requests, int64_t weight)>;

  // The queue holds one request more than `most_waiting`, since one can run at once.
  RequestQueue(int most_waiting, Refusal refusal,
               int64_t most_weight = std::numeric_limits<int64_t>::max())
      : most_waiting_(most_waiting), most_weight_(most_weight), refusal_(std::move(refusal)) {}

  // Throws a BusyError if the queue is full.
  void check_capacity(Share share = {}) const {
    const std::lock_guard lock(mutex_);
    require_space(0, share);
  }

  // Adds a request, or throws a BusyError. Releasing the result cancels the request, and must
  // happen before the queue is destroyed.
  [[nodiscard]] std::shared_ptr<void> submit(Request request, int64_t weight = 0,
                                             Share share = {}) {
    const auto entry = std::make_shared<Entry>(Entry{std::move(request), weight, share, false, {}});
    {
      const std::lock_guard lock(mutex_);
      require_space(weight, share);
      entries_.push_back(entry);
      places_.take(share.key, 1);
      weights_.take(share.key, weight);
    }
    arrived_.notify_one();
    return {entry.get(),
            [this, weak = std::weak_ptr(entry)](void* /*entry*/) { cancel(weak.lock()); }};
  }

  // Waits for a request, and calls `choose` with all of them under the lock. `choose` may reorder
  // them, and must not add or remove any. Returns false, without a call, if `stop` is requested.
  template <class Choose>
  bool wait(const std::stop_token& stop, const Choose& choose) {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, stop, [this] { return !entries_.empty(); });
    if (stop.stop_requested()) return false;
    sort_fairly(entries_, [](const EntryPtr& entry) { return entry->share; });
    choose(entries_);
    return true;
  }

  // Removes a request. Returns false if it was already finished or cancelled.
  bool finish(const EntryPtr& entry) {
    const std::lock_guard lock(mutex_);
    return remove(entry);
  }

  [[nodiscard]] RequestCounts counts() const {
    const std::lock_guard lock(mutex_);
    RequestCounts counts;
    for (const EntryPtr& entry : entries_) ++(entry->started ? counts.running : counts.waiting);
    return counts;
  }

  [[nodiscard]] uint64_t cancellations() const {
    const std::lock_guard lock(mutex_);
    return cancellations_;
  }

 private:
  void require_space(int64_t weight, Share share) const {
    if (!places_.fits(share.key, 1, int64_t{most_waiting_} + 1) ||
        !weights_.fits(share.key, weight, most_weight_)) {
      throw refusal_(entries_.size(), weights_.total());
    }
  }

  bool remove(const EntryPtr& entry) {
    if (entries_.remove(entry) == 0) return false;
    places_.take(entry->share.key, -1);
    weights_.take(entry->share.key, -entry->weight);
    return true;
  }

  void cancel(const EntryPtr& entry) {
    {
      const std::lock_guard lock(mutex_);
      if (!remove(entry)) return;
      ++cancellations_;
    }
    entry->stop.request_stop();
  }

  int most_waiting_;
  int64_t most_weight_;
  Refusal refusal_;
  mutable std::mutex mutex_;
  std::condition_variable_any arrived_;
  Entries entries_;
  FairPlaces places_;
  FairPlaces weights_;
  uint64_t cancellations_ = 0;
};

}  // namespace tandem
