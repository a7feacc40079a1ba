#pragma once

#include <climits>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/generator.h"

namespace tandem {

// Wakes a thread. A ring while it is not waiting ends its next wait.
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

// Carries a generation's events from the engine's thread to its reader, and the reader's wishes
// back. It is bounded: the engine pauses requests whose reader is behind.
class Channel {
 public:
  static constexpr size_t kUnreadPerRequest = 256;

  enum class Wish : uint8_t { proceed, hold, pause, stop, cancel };

  // Keeps the requests from being computed. They get their places and pages as usual, and take up
  // what reaches the prefix cache. Any thread may call it, and destroying it lets them all go.
  class Hold {
   public:
    // `placed` is called, as `wake` is, when a request gets its place.
    Hold(std::shared_ptr<Channel> channel, std::function<void()> placed);
    ~Hold();
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

    [[nodiscard]] bool abandoned() const;  // By their reader.
    // How many tokens a request has the state of. Empty while it waits for a place.
    [[nodiscard]] std::optional<int> present(int index) const;

    // So that they are not reported as cached.
    void note_computed_elsewhere(int index, int tokens);
    void release_before(int index);

   private:
    std::shared_ptr<Channel> channel_;
  };

  Channel(size_t requests, std::function<void()> wake, std::shared_ptr<Wakeup> engine)
      : wake_(std::move(wake)), engine_(std::move(engine)), requests_(requests) {}

  // The reader's end, which cancels the requests when it goes.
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
