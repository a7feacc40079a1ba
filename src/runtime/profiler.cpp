#include "runtime/profiler.h"

#include <utility>

#include "base/log.h"

namespace tandem {

void Profiler::start(const ProfileWindow& window) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::idle) return;
  window_ = window;
  state_ = State::armed;
  record_if_due();
}

Profiler::Files Profiler::stop() {
  const std::lock_guard lock(mutex_);
  return finish();
}

void Profiler::record_if_due() {
  if (state_ != State::armed || window_.delay_steps > 0) return;
  begin_recording();
  state_ = State::recording;
  ++recordings_;
}

Profiler::Files Profiler::finish() {
  if (std::exchange(state_, State::idle) != State::recording) return {};
  const Files files = end_recording(window_.file_prefix);
  for (const auto& file : files) log::info("wrote {}", file.string());
  return files;
}

void Profiler::open_step(std::string label) {
  const std::lock_guard lock(mutex_);
  record_if_due();
  if (state_ == State::armed) --window_.delay_steps;
  if (state_ != State::recording) return;
  step_recording_ = recordings_;
  begin_step(std::move(label));
}

void Profiler::close_step() noexcept {
  if (!in_step()) return;
  const std::lock_guard lock(mutex_);
  if (std::exchange(step_recording_, 0) != recordings_ || state_ != State::recording) return;
  try {
    end_step();
    if (--window_.max_steps == 0) finish();
  } catch (const std::exception& error) {
    log::warn("the profile is lost: {}", error.what());
  }
}

}  // namespace tandem
