#include "runtime/profile/profiler.h"

#include <utility>

#include "base/log.h"

namespace tandem {

void Profiler::start(const ProfileWindow& window) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::idle) return;
  window_ = window;
  files_.clear();
  state_ = State::armed;
  record_if_due();
}

Profiler::Files Profiler::stop() {
  const std::lock_guard lock(mutex_);
  finish();
  return std::exchange(files_, {});
}

void Profiler::record_if_due() {
  if (state_ != State::armed || window_.delay_steps > 0) return;
  state_ = State::idle;  // If it fails, it is not tried again in every step.
  begin_recording();
  state_ = State::recording;
  ++recordings_;
}

void Profiler::finish() {
  const State was = std::exchange(state_, State::idle);
  if (was == State::idle) return;
  if (was == State::recording) files_ = end_recording(window_.file_prefix);
  if (was == State::armed) log::warn("no profile: it was stopped within its delay_iterations.");
  for (const auto& file : files_) log::info("wrote {}", file.string());
}

void Profiler::open_step(std::string label) {
  const std::lock_guard lock(mutex_);
  try {
    record_if_due();
  } catch (const std::exception& error) {
    log::warn("no profile: {}", error.what());
  }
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
