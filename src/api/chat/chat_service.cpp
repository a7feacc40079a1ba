#include "api/chat/chat_service.h"

#include "serving/errors.h"

namespace tandem::api {

void ChatRun::set_paused(bool paused) {
  if (!std::exchange(paused_, paused) || paused) return;
  handle().post([this] { on_resumed(); });
}

serving::TaskHandle ChatRun::handle() {
  return {loop_, weak_from_this(), [this](const std::exception& error) { fail_with(error); }};
}

void ChatRun::add(MessageDelta delta) {
  unsent_.push_back(std::move(delta));
  notify_listener();
}

void ChatRun::finish() {
  if (has_ended()) return;
  finished_ = true;
  notify_listener();
}

void ChatRun::fail_with(const std::exception& error) {
  if (has_ended()) return;
  error_ = serving::to_status_error(error);
  notify_listener();
}

void ChatRun::notify_listener() {
  if (!std::exchange(flush_posted_, true)) handle().post([this] { flush(); });
}

void ChatRun::flush() {
  // After the last call the flag stays set, so that no other follows.
  if (error_ && unsent_.empty()) {
    listener_.on_error(*error_);
    return;
  }
  flush_posted_ = finished_;
  // The output that came before an error goes out first.
  if (error_) notify_listener();
  listener_.on_output(std::exchange(unsent_, {}), finished_);
}

}  // namespace tandem::api
