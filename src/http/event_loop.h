#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace tandem::http {

using Clock = std::chrono::steady_clock;

// Runs callbacks on one thread, and sleeps when there are none. Timers and watches belong to that
// thread and must not outlive the loop. Destroying one, even from its own callback, cancels its
// callbacks.
class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  // Returns after stop().
  void run();

  // Any thread may call these two.
  void post(std::function<void()> callback);
  void stop();

 private:
  friend class Timer;
  friend class Watch;
  struct State;
  std::unique_ptr<State> state_;
};

// Calls back once for each time that is set. Postponing it costs next to nothing.
class Timer {
 public:
  Timer(EventLoop& loop, std::function<void()> callback);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  void set(Clock::duration from_now);
  void cancel();
  [[nodiscard]] bool is_set() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Owns a non-blocking descriptor, and calls back once for each wait, when it may be ready.
class Watch {
 public:
  Watch(EventLoop& loop, int descriptor, std::function<void()> callback);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  [[nodiscard]] int descriptor() const;
  void await_readable();
  void await_writable();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tandem::http
