#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/generator.h"

namespace tandem {

// Wakes a thread. A ring while it is not waiting ends its next wait.
class Doorbell {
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

  enum class Wish : uint8_t { proceed, pause, stop, cancel };

  // Keeps the requests paused for as long as it lasts. Any thread may call it.
  class Hold {
   public:
    explicit Hold(std::shared_ptr<Channel> channel);
    ~Hold();
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

    [[nodiscard]] bool abandoned() const;  // By their reader.
    // So that they are not reported as cached.
    void note_computed_elsewhere(int index, int tokens);

   private:
    std::shared_ptr<Channel> channel_;
  };

  Channel(size_t requests, std::function<void()> wake, std::shared_ptr<Doorbell> engine)
      : wake_(std::move(wake)),
        engine_(std::move(engine)),
        stopped_(requests),
        computed_elsewhere_(requests) {}

  // The reader's end, which cancels the requests when it goes.
  static std::unique_ptr<Generation> reader(std::shared_ptr<Channel> channel);

  void send(GenerationEvent event);
  [[nodiscard]] Wish wish(int index) const;
  [[nodiscard]] int computed_elsewhere(int index) const;

 private:
  class Reader;

  [[nodiscard]] bool is_full() const {
    return events_.size() >= kUnreadPerRequest * stopped_.size();
  }

  mutable std::mutex mutex_;
  std::function<void()> wake_;
  std::shared_ptr<Doorbell> engine_;
  std::vector<GenerationEvent> events_;
  std::vector<bool> stopped_;
  std::vector<int> computed_elsewhere_;
  bool cancelled_ = false;
  bool held_ = false;
};

}  // namespace tandem
