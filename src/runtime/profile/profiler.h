#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace tandem {

// Says which steps one profile covers.
struct ProfileWindow {
  int64_t delay_steps = 0;  // Steps to skip after the start.
  int64_t max_steps = 0;    // 0 records until it is stopped.
  std::string file_prefix = "tandem";
};

// One phase of one op, as it ran.
struct OpRun {
  using Clock = std::chrono::steady_clock;
  struct alignas(128) Interval {  // Each thread writes its own.
    Clock::time_point begin;
    Clock::time_point end;  // Zero if the thread took no part.
  };

  std::string name;
  int rows = 0;
  bool first_phase = true;  // The first phase carries the whole op's cost.
  double bytes = 0;
  double operations = 0;
  std::span<const Interval> threads;
};

// The base of every profiler. It is idle, armed (skipping steps) or recording.
//
// Any thread may start and stop it. Steps and ops come from one thread at a time.
class Profiler {
 public:
  using Files = std::vector<std::filesystem::path>;

  // Marks one step of a worker for its own lifetime. A null profiler costs nothing.
  class Step {
   public:
    template <class MakeLabel>
    Step(Profiler* profiler, const MakeLabel& label) : profiler_(profiler) {
      if (profiler_ != nullptr) profiler_->open_step(label());
    }
    ~Step() {
      if (profiler_ != nullptr) profiler_->close_step();
    }
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;

   private:
    Profiler* profiler_;
  };

  explicit Profiler(ProfileWindow window) : default_window_(std::move(window)) {}
  virtual ~Profiler() = default;

  [[nodiscard]] const ProfileWindow& default_window() const { return default_window_; }

  // Does nothing unless it is idle.
  void start(const ProfileWindow& window);
  // Returns the files that were written since the start, even if it has already stopped itself.
  Files stop();

  // Returns true if the current step is being recorded.
  [[nodiscard]] bool in_step() const { return step_recording_ != 0; }
  // Returns true if it also needs each op's time, for which a device must run ops one by one.
  [[nodiscard]] virtual bool times_ops() const { return in_step(); }
  virtual void add_op(const OpRun& /*run*/) {}

 protected:
  // No two of these run at once. A step that a stop interrupts gets no end_step().
  virtual void begin_recording() = 0;
  virtual Files end_recording(const std::string& file_prefix) = 0;
  virtual void begin_step(std::string label) = 0;
  virtual void end_step() = 0;

 private:
  enum class State : uint8_t { idle, armed, recording };

  void open_step(std::string label);
  void close_step() noexcept;
  void record_if_due();
  void finish();

  const ProfileWindow default_window_;
  std::mutex mutex_;
  State state_ = State::idle;
  ProfileWindow window_;  // Its step counts are decremented in place.
  Files files_;
  uint64_t recordings_ = 0;
  uint64_t step_recording_ = 0;  // The recording that the current step belongs to.
};

}  // namespace tandem
