#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "gateway/backends/link.h"
#include "serving/response_sink.h"

namespace tandem::gateway {

// The response that the gateway makes in a gRPC worker's place. Its listener gets the same calls as
// it would from the worker's HTTP API.
class RpcResponse final : public serving::ResponseSink,
                          public std::enable_shared_from_this<RpcResponse> {
 public:
  RpcResponse(http::EventLoop& loop, const UpstreamRequest& upstream, Link::Listener& listener);

  // Returns the listener's handle. Destroying that ends the work.
  [[nodiscard]] std::unique_ptr<Link::Call> call();

  // Holds a stream's head until `accepted` returns true, so that a refusal can still be an HTTP
  // status.
  void hold_head_until(std::function<bool()> accepted) { accepted_ = std::move(accepted); }

  // `changed` is called if the worker says that it has another model or other settings.
  void on_unlike_worker(std::function<void()> changed) { changed_ = std::move(changed); }

  [[nodiscard]] serving::RequestContext& context() override { return context_; }
  void attach(std::shared_ptr<serving::Task> task) override { task_ = std::move(task); }
  using ResponseSink::respond;
  void respond(int status, std::string_view content_type, std::string_view body,
               http::Headers headers) override;
  void start_stream(std::string_view content_type) override;
  void write(std::string_view events) override;
  void end_stream() override;
  void report(const std::exception& error) override;
  [[nodiscard]] Stage stage() const override { return stage_; }
  [[nodiscard]] bool congested() const override { return paused_; }

 private:
  class Handle;

  void refuse(const http::StatusError& error);
  void break_off(std::string cause);
  void stop_work();
  void flush_soon();
  void flush();

  http::EventLoop& loop_;
  Link::Listener* listener_;  // This is null after the last call, or once the listener has left.
  std::shared_ptr<serving::Task> task_;
  serving::RequestContext context_;
  std::function<bool()> accepted_;
  std::function<void()> changed_;
  Stage stage_ = Stage::unanswered;

  // These have yet to be passed to the listener.
  std::optional<http::Response> head_;
  std::string data_;
  std::optional<std::string> fault_;

  bool head_sent_ = false;
  bool paused_ = false;
  bool was_paused_ = false;  // If this is set, the task is owed an on_drained().
  bool flush_posted_ = false;
};

}  // namespace tandem::gateway
