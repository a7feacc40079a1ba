#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "api/chat/chat_request.h"
#include "api/model_defaults.h"
#include "serving/offload.h"
#include "text/message_delta.h"

namespace tandem::api {

// The progress is what is known of a chat's answer so far, apart from its text.
struct ChatProgress {
  std::string model;
  serving::Outcome usage;   // Its finish reason is "stop", "length" or "tool_calls".
  std::string stop_string;  // The answer ended at this one, if any.

  // Tells whether the answer was cut by the end of the context, and not by its own limit.
  [[nodiscard]] bool has_filled_context(int64_t max_tokens) const {
    return usage.finish_reason == "length" && usage.output_tokens > 0 &&
           usage.output_tokens < max_tokens;
  }
};

// Receives a chat's answer. Each call comes straight from the event loop, so it may release the
// ChatRun. It must not throw.
class ChatListener {
 public:
  virtual ~ChatListener() = default;
  // The first call says that the model has accepted the chat, and may have no deltas.
  virtual void on_output(std::span<const MessageDelta> deltas, bool is_last) = 0;
  // This takes the place of the last output.
  virtual void on_error(const http::StatusError& error) = 0;
};

// A running chat, which belongs to the loop's thread. Releasing it cancels the chat.
class ChatRun : public std::enable_shared_from_this<ChatRun> {
 public:
  virtual ~ChatRun() = default;

  [[nodiscard]] const ChatProgress& progress() const { return progress_; }
  // A paused chat generates no further ahead than its buffers allow.
  void set_paused(bool paused);

 protected:
  // The client's context is copied, since a background response outlives its client.
  ChatRun(http::EventLoop& loop, serving::RequestContext client, ChatListener& listener)
      : loop_(loop), client_(std::move(client)), listener_(listener) {}

  [[nodiscard]] serving::RequestContext& client() { return client_; }
  [[nodiscard]] ChatProgress& mutable_progress() { return progress_; }
  [[nodiscard]] bool is_paused() const { return paused_; }
  [[nodiscard]] bool has_ended() const { return finished_ || error_; }
  // An exception from one of this handle's continuations fails the chat.
  [[nodiscard]] serving::TaskHandle handle();

  // The listener gets all pending output in one call, on the loop's next turn.
  void notify_listener();
  void add(MessageDelta delta);
  void finish();
  void fail_with(const std::exception& error);

 private:
  virtual void on_resumed() = 0;
  void flush();

  http::EventLoop& loop_;
  serving::RequestContext client_;
  ChatListener& listener_;
  ChatProgress progress_;
  std::vector<MessageDelta> unsent_;
  std::optional<http::StatusError> error_;
  bool finished_ = false;
  bool paused_ = false;
  bool flush_posted_ = false;
};

// Answers chats, with this process's models or through a gateway's workers. It belongs to the
// loop's thread.
class ChatService {
 public:
  virtual ~ChatService() = default;

  // Returns the defaults of the model that a request means by `name`. It may refuse the request.
  [[nodiscard]] virtual ModelDefaults defaults_of(const std::string& name) const = 0;
  // Every failure goes to the listener, which must outlive the result.
  [[nodiscard]] virtual std::shared_ptr<ChatRun> start(ChatRequest request,
                                                       const serving::RequestContext& client,
                                                       ChatListener& listener) = 0;
};

}  // namespace tandem::api
