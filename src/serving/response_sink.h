#pragma once

#include <exception>
#include <memory>
#include <string>
#include <string_view>

#include "api/generation/call.h"
#include "api/notices.h"
#include "http/message.h"

namespace tandem::serving {

inline constexpr std::string_view kJson = "application/json";
inline constexpr std::string_view kEventStream = "text/event-stream; charset=utf-8";

// What works on a response that takes time. Its outlet lets go of it when the response is complete
// or the client has gone, which must cancel the work. That may happen within any call to the
// outlet, so a task holds itself while it runs.
class Task {
 public:
  virtual ~Task() = default;

  // The client has taken all that was written.
  virtual void on_drained() {}

  // For a stream: what keeps a silent one open, and what ends one with this error body.
  virtual std::string heartbeat() { return ""; }
  virtual std::string failure(const std::string& /*error_body*/) { return ""; }
};

// Where a task's response goes, whole or streamed. It belongs to the loop's thread.
class ResponseSink {
 public:
  enum class Stage : uint8_t { unanswered, streaming, answered };

  virtual ~ResponseSink() = default;

  virtual void attach(std::shared_ptr<Task> task) = 0;
  virtual void note(const api::Outcome& outcome) = 0;
  // The digest of the client's API key. It is empty on a server that has none.
  [[nodiscard]] virtual const std::string& owner() const = 0;
  // What is in them when the response begins goes into its headers.
  [[nodiscard]] virtual const api::NoticesPtr& notices() const = 0;

  virtual void respond(int status, std::string_view content_type, std::string_view body) = 0;

  virtual void start_stream(std::string_view content_type) = 0;
  virtual void write(std::string_view events) = 0;
  virtual void end_stream() = 0;

  // Makes an error of the response, or ends the stream with one, unless it is complete.
  virtual void report(const std::exception& error) = 0;

  [[nodiscard]] virtual Stage stage() const = 0;
  [[nodiscard]] bool streaming() const { return stage() == Stage::streaming; }
  [[nodiscard]] virtual bool congested() const = 0;

  void add_notices(http::Headers& headers) const {
    for (std::string& line : notices()->lines())
      headers.emplace_back(api::Notices::kHeader, std::move(line));
  }

  // Runs `action`, and reports what it throws.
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
