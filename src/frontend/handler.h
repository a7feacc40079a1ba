#pragma once

#include <exception>
#include <memory>
#include <optional>

#include "frontend/frontend.h"
#include "frontend/request_log.h"
#include "frontend/running_call.h"

namespace tandem::frontend {

// One request's way from its head to its log line. It runs on the loop's thread: other threads hold
// it weakly, and post to it.
class Handler final : public http::Responder, public std::enable_shared_from_this<Handler> {
 public:
  Handler(Frontend& frontend, http::Exchange& exchange);

  void on_head() override;
  void on_body(std::shared_ptr<const http::Body> body) override;
  // May come at any time, and does nothing if the response is complete.
  void on_refusal(const http::Refusal& refusal) override;
  void on_drained() override;
  void on_end(http::Ending ending) override;

 private:
  enum class Stage : uint8_t { unanswered, streaming, answered };
  struct Job;

  // Runs `action`, and turns whatever it throws into the response.
  template <class Action>
  void guarded(const Action& action);

  void check_head();
  void answer_probe(Route::Probe probe);
  void submit(std::shared_ptr<const http::Body> body);
  void take_over(Job& job);
  void advance();
  void advance_on_worker();
  void deliver(const RunningCall::Progress& progress);
  void send_heartbeat();
  void report(const std::exception& error);
  void respond(int status, std::string_view content_type, std::string_view body,
               http::Headers headers = {});
  [[nodiscard]] http::Headers begin_response(int status, http::Headers headers);
  void stop_work();

  Frontend& frontend_;
  http::Exchange& exchange_;
  RequestRecord record_;
  Stage stage_ = Stage::unanswered;
  std::shared_ptr<RunningCall> call_;
  bool advancing_ = false;    // On a worker thread.
  bool events_wait_ = false;  // For that, or for the client to take earlier output.
  std::optional<http::Timer> heartbeat_;
};

}  // namespace tandem::frontend
