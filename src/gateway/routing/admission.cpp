#include "gateway/routing/admission.h"

#include <algorithm>
#include <utility>

namespace tandem::gateway {

Admission::Pass::Pass(Admission& admission, std::function<void(bool)> decided)
    : admission_(admission),
      decided_(std::move(decided)),
      deadline_(Clock::now() + admission.options_.queue_timeout),
      admitted_(admission.queue_.empty() && admission.try_to_admit()) {
  if (admitted_) return;
  if (admission.waiting() >= admission.options_.queue_size) {
    throw http::StatusError(
        429, "queue_full",
        fmt::format("The gateway is at its limit, and its queue of {} is full. Try "
                    "again later, or raise --queue-size.",
                    admission.options_.queue_size),
        1);
  }
  place_ = admission.queue_.insert(admission.queue_.end(), this);
  admission.timer_.set({});
}

Admission::Pass::~Pass() {
  if (place_) admission_.queue_.erase(*place_);
  if (!admitted_) return;
  --admission_.running_;
  if (!admission_.queue_.empty()) admission_.timer_.set({});
}

Admission::Admission(http::EventLoop& loop, const AdmissionOptions& options)
    : options_(options),
      credit_(std::max(options.per_second, 1.0)),
      credited_(Clock::now()),
      timer_(loop, [this] { serve_queue(); }) {}

bool Admission::has_capacity() const {
  return options_.concurrent < 0 || running_ < options_.concurrent;
}

bool Admission::try_to_admit() {
  if (!has_capacity()) return false;
  if (options_.per_second > 0) {
    const Clock::time_point now = Clock::now();
    const std::chrono::duration<double> passed = now - std::exchange(credited_, now);
    credit_ = std::min(credit_ + passed.count() * options_.per_second,
                       std::max(options_.per_second, 1.0));
    if (credit_ < 1) return false;
    --credit_;
  }
  ++running_;
  return true;
}

void Admission::serve_queue() {
  while (!queue_.empty()) {
    Pass& pass = *queue_.front();
    pass.admitted_ = try_to_admit();
    std::chrono::duration<double> wait = pass.deadline_ - Clock::now();
    if (!pass.admitted_ && wait.count() > 0) {
      if (has_capacity())
        wait = std::min(wait, decltype(wait)((1 - credit_) / options_.per_second));
      timer_.set(std::chrono::ceil<Clock::duration>(wait));
      return;
    }
    queue_.pop_front();
    pass.place_.reset();
    // The call may destroy the pass.
    std::exchange(pass.decided_, nullptr)(pass.admitted_);
  }
}

}  // namespace tandem::gateway
