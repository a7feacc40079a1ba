#pragma once

#include <atomic>
#include <future>
#include <mutex>
#include <thread>

#include "engine/engine.h"
#include "engine/scheduler/sequence.h"
#include "engine/speculative/speculator.h"

namespace tandem {

// Owns the engine's thread and the state that only that thread touches. Each step takes new and
// cancelled requests, schedules, drafts, runs the model, samples and delivers.
class EngineLoop {
 public:
  struct Setup {
    Model* model;
    Drafter* drafter;  // May be null.
    Device device;
    ranks::Leader* leader;     // May be null.
    const StateLayout* state;  // Includes the draft's state.
    int pages;
    int context_length;
    Digest fingerprint;                            // Needed only with a disk cache.
    std::shared_ptr<const TowerCheckpoint> tower;  // May be null.
    Digest tower_fingerprint;
  };

  EngineLoop(const Setup& setup, const EngineOptions& options);
  ~EngineLoop();
  EngineLoop(const EngineLoop&) = delete;
  EngineLoop& operator=(const EngineLoop&) = delete;

  using Prepare = std::function<void(const std::shared_ptr<Channel>&)>;

  // The requests must already be checked. `prepare`, if set, gets their channel before they start.
  std::unique_ptr<Generation> start(std::vector<GenerationRequest> requests,
                                    std::function<void()> wake, const Prepare& prepare);
  // Runs `task` between two steps.
  std::future<void> post(std::function<void()> task);
  // Only a task given to post() may touch the pool's pages.
  [[nodiscard]] PagePool& pool() { return pool_; }
  // Runs a batch on every rank. Only such a task may call it.
  Rows forward(const Batch& batch, Capability output) const;
  // Only such a task may call this too.
  void replace_drafter(Drafter& drafter);
  // Returns the key before the first page of every prompt with this salt and this adapter, which
  // may be null.
  [[nodiscard]] Digest root(std::string_view cache_salt, const Adapter* adapter) const;
  [[nodiscard]] PlacedImages place(std::vector<vision::PromptImage> images, size_t length) const;

  [[nodiscard]] EngineStats stats() const;
  [[nodiscard]] bool stuck() const;
  [[nodiscard]] uint64_t kv_bytes() const { return pool_.capacity() * pool_.page_bytes(); }

 private:
  using Clock = Sequence::Clock;
  using Sequences = std::vector<std::unique_ptr<Sequence>>;

  void claim_places(uint64_t key, int count);
  void count_in_flight(uint64_t key, int change);
  void run();
  bool take_arrivals();
  void compute(Scheduler::Step& step);
  Sequences retire();
  void publish(const Sequences& retired);

  const Setup setup_;
  const int max_running_;
  const int max_in_flight_;
  EngineObserver* const observer_;
  const std::shared_ptr<DraftLearner> learner_;
  const std::shared_ptr<Wakeup> bell_ = std::make_shared<Wakeup>();

  PagePool pool_;
  std::unique_ptr<DiskCache> disk_;  // Declared after the pool, since it may be reading into it.
  Scheduler scheduler_;
  StepCost cost_;
  Speculator speculator_;
  std::optional<vision::ImageEncoder> image_encoder_;
  Batch batch_;
  Sequences sequences_;
  EngineStats counts_;
  std::atomic<Clock::time_point> step_deadline_ = Clock::time_point::max();

  mutable std::mutex mutex_;  // Guards the members below.
  Sequences arrivals_;
  std::vector<std::packaged_task<void()>> tasks_;
  FairPlaces in_flight_;
  double usual_service_seconds_ = 0;
  EngineStats published_;
  bool stopping_ = false;

  std::thread thread_;
};

}  // namespace tandem
