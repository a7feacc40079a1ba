#include "gateway/backends/rpc_response.h"

#include <charconv>
#include <utility>

#include "gateway/backends/rpc_fetch.h"
#include "rpc/methods.h"
#include "serving/errors.h"

namespace tandem::gateway {
namespace {

constexpr size_t kMostCauseBytes = 300;

// Returns 0 if the worker gave no answer. Only tandem states the HTTP status itself.
int http_status_of(const rpc::Status& status) {
  const std::string_view text = status.trailer(rpc::kStatusTrailer);
  int stated = 0;
  std::from_chars(text.begin(), text.end(), stated);
  if (stated >= 400 && stated < 600) return stated;
  const int nearest = rpc::http_status_for(status.code);
  return nearest < 500 ? nearest : 0;
}

http::StatusError worker_error(const rpc::Status& status, int http_status) {
  const std::string_view body = status.trailer(rpc::kErrorTrailer);
  http::StatusError error =
      body.empty() ? http::StatusError(http_status, "refused_by_worker", status.message)
                   : serving::read_error(http_status, body);
  const std::string_view retry = status.trailer(rpc::kRetryTrailer);
  std::from_chars(retry.begin(), retry.end(), error.retry_seconds);
  return error;
}

}  // namespace

class RpcResponse::Handle final : public Link::Call {
 public:
  explicit Handle(std::shared_ptr<RpcResponse> response) : response_(std::move(response)) {}
  ~Handle() override {
    response_->listener_ = nullptr;
    response_->stage_ = Stage::answered;
    response_->task_.reset();
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  void pause() override { response_->paused_ = response_->was_paused_ = true; }
  void resume() override {
    if (std::exchange(response_->paused_, false)) response_->flush_soon();
  }

 private:
  std::shared_ptr<RpcResponse> response_;
};

// The context has no tenant, since the salt in the body already includes it.
RpcResponse::RpcResponse(http::EventLoop& loop, const UpstreamRequest& upstream,
                         Link::Listener& listener)
    : loop_(loop), listener_(&listener) {
  context_.id = http::find_header(upstream.headers, "X-Request-Id");
  context_.owner = upstream.owner;
}

std::unique_ptr<Link::Call> RpcResponse::call() {
  return std::make_unique<Handle>(shared_from_this());
}

void RpcResponse::respond(int status, std::string_view content_type, std::string_view body,
                          http::Headers headers) {
  headers.emplace_back("Content-Type", content_type);
  head_ = {status, std::move(headers)};
  data_ = body;
  stop_work();
}

void RpcResponse::start_stream(std::string_view content_type) {
  head_ = {200, {{"Content-Type", std::string(content_type)}}};
  stage_ = Stage::streaming;
}

void RpcResponse::write(std::string_view events) {
  data_ += events;
  flush_soon();
}

void RpcResponse::end_stream() { stop_work(); }

void RpcResponse::report(const std::exception& error) {
  if (stage_ == Stage::answered) return;
  const auto* failure = dynamic_cast<const RpcFailure*>(&error);
  const int status = failure != nullptr ? http_status_of(failure->status) : 0;
  if (status == 409 && changed_) changed_();  // The retry will find the model up to date.
  if (failure != nullptr && (status == 0 || status == 409)) {
    break_off(printable(error.what(), kMostCauseBytes));
    return;
  }
  const http::StatusError fault =
      failure != nullptr ? worker_error(failure->status, status) : serving::to_status_error(error);
  if (!head_sent_) {
    refuse(fault);
  } else if (fault.status == 400) {
    write(task_->failure(fault));
    end_stream();
  } else {
    break_off(printable(error.what(), kMostCauseBytes));
  }
}

void RpcResponse::refuse(const http::StatusError& error) {
  http::Headers headers;
  if (error.retry_seconds > 0)
    headers.emplace_back("Retry-After", std::to_string(error.retry_seconds));
  respond(error.status, serving::kJson, serving::error_json(error), std::move(headers));
}

void RpcResponse::break_off(std::string cause) {
  fault_ = std::move(cause);
  if (!head_sent_) {
    head_.reset();
    data_.clear();
  }
  stop_work();
}

void RpcResponse::stop_work() {
  stage_ = Stage::answered;
  task_.reset();
  flush_soon();
}

void RpcResponse::flush_soon() {
  if (std::exchange(flush_posted_, true)) return;
  loop_.post([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->flush();
  });
}

// Each call to the listener may pause this response, or abandon it.
void RpcResponse::flush() {
  flush_posted_ = false;
  if (!head_sent_ && stage_ != Stage::answered && accepted_ && !accepted_()) return;
  const auto listens = [this] { return listener_ != nullptr && !paused_; };
  if (listens() && head_) {
    head_sent_ = true;
    context_.notices->add_to(head_->headers);
    listener_->on_head(*head_);
    head_.reset();
  }
  if (listens() && !data_.empty()) listener_->on_data(std::exchange(data_, {}));
  if (!listens()) return;
  if (stage_ == Stage::answered) {
    Link::Listener* listener = std::exchange(listener_, nullptr);
    if (fault_) {
      listener->on_failure(*fault_);
    } else {
      listener->on_done();
    }
  } else if (const auto task = task_; task && std::exchange(was_paused_, false)) {
    guarded([&] { task->on_drained(); });
  }
}

}  // namespace tandem::gateway
