#include "gateway/routing/admission.h"

#include <algorithm>
#include <utility>

namespace tandem::gateway {

Admission::Pass::Pass(Admission& admission, Share share, std::function<void(bool)> decided)
    : admission_(admission),
      share_(share),
      decided_(std::move(decided)),
      deadline_(Clock::now() + admission.options_.queue_timeout),
      admitted_(admission.waiting() == 0 && admission.try_to_admit()) {
  if (!admitted_ && !admission.waiting_.fits(share.key, 1, admission.options_.queue_size)) {
    throw http::StatusError(
        429, "queue_full",
        fmt::format("The gateway is at its limit, and its queue of {} is full. Try "
                    "again later, or raise --queue-size.",
                    admission.options_.queue_size),
        1);
  }
  admission.passes_.push_back(this);
  if (admitted_) return;
  waits_ = true;
  admission.waiting_.take(share.key, 1);
  admission.look_soon();
}

Admission::Pass::~Pass() {
  std::erase(admission_.passes_, this);
  if (waits_) admission_.waiting_.take(share_.key, -1);
  if (!admitted_) return;
  --admission_.running_;
  if (admission_.waiting() > 0) admission_.look_soon();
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
  while (waiting() > 0) {
    sort_fairly(passes_, [](const Pass* pass) { return pass->share_; });
    if (try_to_admit()) {
      decide(**std::ranges::find(passes_, true, &Pass::waits_), true);
      continue;
    }
    Pass& oldest = *std::ranges::min(passes_, {}, [](const Pass* pass) {
      return pass->waits_ ? pass->deadline_ : Clock::time_point::max();
    });
    std::chrono::duration<double> wait = oldest.deadline_ - Clock::now();
    if (wait.count() <= 0) {
      decide(oldest, false);
      continue;
    }
    if (has_capacity()) wait = std::min(wait, decltype(wait)((1 - credit_) / options_.per_second));
    timer_.set(std::chrono::ceil<Clock::duration>(wait));
    return;
  }
}

void Admission::decide(Pass& pass, bool admitted) {
  pass.waits_ = false;
  pass.admitted_ = admitted;
  waiting_.take(pass.share_.key, -1);
  // The call may destroy the pass.
  std::exchange(pass.decided_, nullptr)(admitted);
}

}  // namespace tandem::gateway
