#include "serving/inner_call.h"

#include <charconv>

namespace tandem::serving {

InnerCall::InnerCall(http::EventLoop& loop, Caller& client, std::string_view route,
                     std::function<void()> changed)
    : loop_(loop),
      request_(client.request()),
      record_(client.record()),
      route_(route),
      changed_(std::make_shared<std::function<void()>>([this, changed = std::move(changed)] {
        notified_ = false;
        changed();
      })) {}

void InnerCall::send(const Dispatch& dispatch, std::string_view body) {
  const auto whole =
      std::make_shared<http::Body>(std::make_shared<std::atomic<uint64_t>>(), body.size());
  whole->append(body);
  guarded([&] { dispatch(*this, whole); });
}

std::string InnerCall::take() {
  if (error_ && bytes_.empty()) throw api::RelayedError(*error_);
  if (error_) notify();
  return std::exchange(bytes_, {});
}

void InnerCall::pause(bool paused) {
  const bool resumes = std::exchange(paused_, paused) && !paused;
  if (const auto task = task_; task && resumes) guarded([&] { task->on_drained(); });
}

void InnerCall::respond(int status, std::string_view /*content_type*/, std::string_view body,
                        http::Headers headers) {
  if (status == 200) {
    accepted_ = true;
    bytes_ = body;
  } else {
    const std::string_view retry = http::find_header(headers, "Retry-After");
    std::from_chars(retry.begin(), retry.end(), error_.emplace(status, body).retry_seconds);
  }
  end_stream();
}

void InnerCall::start_stream(std::string_view /*content_type*/) {
  stage_ = Stage::streaming;
  accepted_ = true;
  notify();
}

void InnerCall::write(std::string_view events) {
  bytes_ += events;
  notify();
}

void InnerCall::end_stream() {
  stage_ = Stage::answered;
  task_.reset();
  notify();
}

void InnerCall::report(const std::exception& error) {
  if (stage_ == Stage::answered) return;
  error_ = as_relayed(error);
  end_stream();
}

void InnerCall::notify() {
  if (std::exchange(notified_, true)) return;
  loop_.post([weak = std::weak_ptr(changed_)] {
    if (const auto changed = weak.lock()) (*changed)();
  });
}

}  // namespace tandem::serving
