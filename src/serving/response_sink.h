#pragma once

#include <exception>
#include <memory>
#include <string>
#include <string_view>

#include "http/message.h"
#include "serving/request_context.h"

namespace tandem::serving {

inline constexpr std::string_view kJson = "application/json";
inline constexpr std::string_view kEventStream = "text/event-stream; charset=utf-8";

// A task is the slow part of a response. Its sink releases it when the response is complete or the
// client has gone, which must cancel the work. That may happen within any call to the sink, so a
// task keeps itself alive while it runs.
class Task {
 public:
  virtual ~Task() = default;
  // The sink calls this when the client has read all that was written.
  virtual void on_drained() {}
  // Returns the bytes that keep a silent stream open.
  virtual std::string heartbeat() { return ""; }
  // Returns the bytes that end a stream with this error.
  virtual std::string failure(const http::StatusError& /*error*/) { return ""; }
};

// A sink takes a task's response, whole or streamed. It belongs to the loop's thread.
class ResponseSink {
 public:
  enum class Stage : uint8_t { unanswered, streaming, answered };

  virtual ~ResponseSink() = default;

  [[nodiscard]] virtual RequestContext& context() = 0;
  virtual void attach(std::shared_ptr<Task> task) = 0;

  virtual void respond(int status, std::string_view content_type, std::string_view body,
                       http::Headers headers) = 0;
  void respond(int status, std::string_view content_type, std::string_view body) {
    respond(status, content_type, body, {});
  }
  virtual void start_stream(std::string_view content_type) = 0;
  virtual void write(std::string_view events) = 0;
  virtual void end_stream() = 0;
  // Responds with the error, or ends the stream with it. A complete response stays as it is.
  virtual void report(const std::exception& error) = 0;

  // Tells the client of something that a worker ignored.
  virtual void add_notice(std::string_view notice) { context().notices->add(notice); }

  [[nodiscard]] virtual Stage stage() const = 0;
  [[nodiscard]] bool streaming() const { return stage() == Stage::streaming; }
  // Tells whether earlier output is unsent. If so, Task::on_drained will follow.
  [[nodiscard]] virtual bool congested() const = 0;

  // Runs `action` unless the response is complete, and reports what it throws.
  template <class Action>
  void guarded(const Action& action) {
    if (stage() == Stage::answered) return;
    try {
      action();
    } catch (const std::exception& error) {
      report(error);
    }
  }
};

}  // namespace tandem::serving
