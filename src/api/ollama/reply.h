#pragma once

#include "api/ollama/request.h"

namespace tandem::api::ollama {

// Sends an answer, as one JSON object or as a line for each piece.
class Reply {
 public:
  Reply(const Request& request, serving::ResponseSink& sink)
      : sink_(sink), model_(request.model), is_chat_(request.is_chat), streams_(request.stream) {}

  // The first call says that the model has accepted the request.
  void add(std::span<const MessageDelta> deltas);
  void finish(const serving::Outcome& outcome);
  // Answers a request that had no prompt.
  void finish_idle(std::string_view reason);

  // Clients parse every line, so this is an empty piece.
  [[nodiscard]] std::string heartbeat() const { return line({}); }

 private:
  using Time = http::Clock::time_point;

  [[nodiscard]] JsonWriter open(const MessageDelta& delta, bool is_done) const;
  [[nodiscard]] std::string line(const MessageDelta& delta) const;

  serving::ResponseSink& sink_;
  std::string model_;
  bool is_chat_;
  bool streams_;
  MessageDelta unsent_;  // Even a stream holds tool calls back, since each must come whole.
  std::optional<Time> accepted_;
  std::optional<Time> first_output_;
  bool has_later_output_ = false;
};

inline constexpr std::string_view kJsonLines = "application/x-ndjson";

std::string error_body(const http::StatusError& error);
// Returns the line that ends a stream with an error.
inline std::string error_line(const http::StatusError& error) { return error_body(error) + '\n'; }

}  // namespace tandem::api::ollama
