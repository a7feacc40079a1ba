#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "api/responses/response_host.h"
#include "api/responses/writer.h"
#include "serving/handler.h"

namespace tandem::api::responses {

// Runs one response, from the start of its chat until it is stored. A client is told that it is
// complete, or that it runs in the background, only after that is stored. It belongs to the loop's
// thread.
class ResponseRun final : public ChatListener, public std::enable_shared_from_this<ResponseRun> {
 public:
  static constexpr size_t kMostInBackground = 1024;

  // The client follows the run. Its disconnecting cancels the run, unless that is in the
  // background.
  static void start(ResponseHost& host, serving::ResponseSink& client, ResponseSpec spec,
                    ChatRequest chat);

  ResponseRun(ResponseHost& host, serving::ResponseSink& client, ResponseSpec spec);

  [[nodiscard]] bool streams() const { return spec_.stream; }
  // Gives another client the stream, from this event on.
  void follow(serving::ResponseSink& client, size_t first_event);
  // Ends the run, because the stored response has been cancelled or deleted.
  void abandon();

 private:
  class Follower;
  enum class Stage : uint8_t { starting, acknowledged, closed };

  void on_output(std::span<const MessageDelta> deltas, bool is_last) override;
  void on_error(const http::StatusError& error) override;
  void follow_chat(bool has_ended);
  void on_timer();
  void store();
  [[nodiscard]] std::vector<history::Change> changes() const;
  void on_stored(bool was_last);
  void on_store_failure(const std::exception& error);
  void close();
  void update_followers();

  ResponseHost& host_;
  serving::RequestContext creator_;  // This client started the run, and may have left.
  Store store_;
  ResponseSpec spec_;
  ResponseWriter writer_;
  std::optional<http::StatusError> error_;
  Stage stage_ = Stage::starting;
  bool storing_ = false;
  bool is_too_large_ = false;  // The history cannot hold the response, and gets only that error.
  std::vector<std::weak_ptr<Follower>> followers_;
  std::shared_ptr<void> delays_shutdown_;
  http::Timer timer_;
  std::shared_ptr<ChatRun> chat_;  // This is null once the chat has ended.
};

}  // namespace tandem::api::responses
