#pragma once

#include <climits>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/generator.h"

namespace tandem {

// Wakes a thread. If the thread is not waiting, ring() makes its next wait return at once.
class Wakeup {
 public:
  void ring();
  void wait();
  void wait_for(std::chrono::milliseconds limit);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool rung_ = false;
};

// Carries a generation's events from the engine's thread to its reader, and the reader's stop and
// cancel requests back. It is bounded: the engine pauses requests whose reader is behind.
class Channel {
 public:
  static constexpr size_t kUnreadPerRequest = 256;

  enum class Wish : uint8_t { proceed, hold, pause, stop, cancel };

  // Keeps the requests from being computed. They are still admitted and given pages, and they pick
  // up whatever reaches the prefix cache. Any thread may call it. Destroying it releases them all.
  class Hold {
   public:
    // `placed` is called when the scheduler admits a request, under the same rules as `wake`.
    Hold(std::shared_ptr<Channel> channel, std::function<void()> placed);
    ~Hold();
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

    [[nodiscard]] bool abandoned() const;  // True once the reader has cancelled the requests.
    // Returns how many of a request's tokens are in the KV cache, or nothing until it is admitted.
    [[nodiscard]] std::optional<int> present(int index) const;

    // Records tokens that another worker computed, so that they are not reported as cached.
    void note_computed_elsewhere(int index, int tokens);
    void release_before(int index);

   private:
    std::shared_ptr<Channel> channel_;
  };

  Channel(size_t requests, std::function<void()> wake, std::shared_ptr<Wakeup> engine)
      : wake_(std::move(wake)), engine_(std::move(engine)), requests_(requests) {}

  // Returns the reader's end. Destroying it cancels the requests.
  static std::unique_ptr<Generation> reader(std::shared_ptr<Channel> channel);

  void send(GenerationEvent event);
  [[nodiscard]] Wish wish(int index) const;
  [[nodiscard]] int computed_elsewhere(int index) const;
  void note_present(int index, std::optional<int> tokens);

 private:
  class Reader;

  struct Request {
    bool stopped = false;
    std::optional<int> present;
    int computed_elsewhere = 0;
  };

  [[nodiscard]] bool is_full() const {
    return events_.size() >= kUnreadPerRequest * requests_.size();
  }

  mutable std::mutex mutex_;
  std::function<void()> wake_;
  std::shared_ptr<Wakeup> engine_;
  std::vector<GenerationEvent> events_;
  std::vector<Request> requests_;
  bool cancelled_ = false;
  int first_held_ = INT_MAX;
  std::function<void()> placed_;
};

}  // namespace tandem
