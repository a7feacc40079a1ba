#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "serving/caller.h"

namespace tandem::serving {

// A request that the server makes of its own routes, and that may outlive the client's. Destroying
// it cancels the work. It belongs to the loop's thread.
class InnerCall final : public Caller {
 public:
  static constexpr std::string_view kChat = "/v1/chat/completions";

  // `changed` is called from the loop itself, so it may destroy this.
  InnerCall(http::EventLoop& loop, Caller& client, std::string_view route,
            std::function<void()> changed);

  void send(const Dispatch& dispatch, std::string_view body);

  // The response's bytes since the last call. Once they are taken, an error is thrown.
  std::string take();
  [[nodiscard]] bool accepted() const { return accepted_; }
  [[nodiscard]] bool ended() const { return stage_ == Stage::answered && !error_; }
  // The work waits while it is paused.
  void pause(bool paused);

  [[nodiscard]] const http::Request& request() const override { return request_; }
  [[nodiscard]] RequestRecord& record() override { return record_; }
  [[nodiscard]] std::string_view route() const override { return route_; }
  [[nodiscard]] const std::string& owner() const override { return record_.owner; }
  [[nodiscard]] const api::NoticesPtr& notices() const override { return record_.notices; }
  void attach(std::shared_ptr<Task> task) override { task_ = std::move(task); }
  void note(const api::Outcome& /*outcome*/) override {}
  using Caller::respond;
  void respond(int status, std::string_view content_type, std::string_view body,
               http::Headers headers) override;
  void start_stream(std::string_view content_type) override;
  void write(std::string_view events) override;
  void end_stream() override;
  void report(const std::exception& error) override;
  [[nodiscard]] Stage stage() const override { return stage_; }
  [[nodiscard]] bool congested() const override { return paused_; }

 private:
  void notify();

  http::EventLoop& loop_;
  http::Request request_;
  RequestRecord record_;
  std::string_view route_;
  std::shared_ptr<std::function<void()>> changed_;  // The loop holds it weakly.
  Stage stage_ = Stage::unanswered;
  bool accepted_ = false;
  bool paused_ = false;
  bool notified_ = false;
  std::string bytes_;
  std::optional<api::RelayedError> error_;
  std::shared_ptr<Task> task_;
};

}  // namespace tandem::serving
