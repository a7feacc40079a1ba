#pragma once

#include <map>
#include <set>

#include "runtime/profile/profiler.h"

namespace tandem {

// Writes a Chrome trace of steps, ops and threads, and a table of where the time went.
class TraceProfiler final : public Profiler {
 public:
  // Steps past this many events appear only in the table. This many make a file of about 100 MB.
  static constexpr size_t kMostEvents = 1'000'000;

  // Makes the folder, or fails.
  TraceProfiler(std::filesystem::path folder, ProfileWindow window,
                size_t most_events = kMostEvents);

  void add_op(const OpRun& run) override;

 private:
  using Clock = OpRun::Clock;

  struct Event {
    const std::string* name;
    int thread;  // -1 for a step.
    int rows;
    Clock::time_point begin;
    Clock::time_point end;
  };

  struct Total {
    int64_t calls = 0;
    double seconds = 0;
    double busy_seconds = 0;  // The mean over the threads.
    double bytes = 0;
    double operations = 0;
  };
  // The key is the row class and the op's name.
  using Totals = std::map<std::pair<std::string_view, const std::string*>, Total>;

  void begin_recording() override;
  Files end_recording(const std::string& file_prefix) override;
  void begin_step(std::string label) override;
  void end_step() override;

  [[nodiscard]] std::string trace() const;
  [[nodiscard]] std::string table() const;

  const std::filesystem::path folder_;
  const size_t most_events_;

  // Only the stepping thread touches these. end_step() adds them to the members below.
  std::set<std::string> op_names_;
  std::string step_label_;
  Clock::time_point step_begin_;
  std::vector<Event> step_events_;
  Totals step_totals_;

  Clock::time_point origin_;
  std::set<std::string> step_labels_;
  std::vector<Event> events_;
  Totals totals_;
  int64_t steps_ = 0;
  int64_t traced_steps_ = 0;
  double step_seconds_ = 0;
  int files_written_ = 0;
};

}  // namespace tandem
