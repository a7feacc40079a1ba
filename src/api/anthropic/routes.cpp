#include "api/anthropic/routes.h"

#include <utility>

#include "api/anthropic/reply.h"
#include "api/anthropic/request.h"
#include "api/chat/token_count.h"
#include "serving/handler.h"

namespace tandem::api::anthropic {
namespace {

class MessageTask final : public serving::Task,
                          public ChatListener,
                          public std::enable_shared_from_this<MessageTask> {
 public:
  static void start(ChatService& chats, MessageRequest request, serving::ResponseSink& sink) {
    const auto task = std::make_shared<MessageTask>(sink, request);
    sink.attach(task);
    task->chat_ = chats.start(std::move(request.chat), sink.context(), *task);
  }

  MessageTask(serving::ResponseSink& sink, const MessageRequest& request)
      : sink_(sink),
        streams_(request.stream),
        writer_(request.chat.options.max_tokens.value_or(0)) {}

  void on_drained() override { chat_->set_paused(false); }
  std::string heartbeat() override { return std::string(kPing); }
  std::string failure(const http::StatusError& error) override { return stream_failure(error); }

  void on_output(std::span<const MessageDelta> deltas, bool is_last) override {
    const auto self = shared_from_this();
    sink_.guarded([&] { send(deltas, is_last); });
  }

  void on_error(const http::StatusError& error) override {
    const auto self = shared_from_this();
    sink_.report(error);
  }

 private:
  void send(std::span<const MessageDelta> deltas, bool is_last) {
    std::string events = writer_.write(deltas, chat_->progress());
    if (is_last) events += writer_.finish();
    if (!streams_) {
      if (is_last) sink_.respond(200, serving::kJson, writer_.message());
      return;
    }
    if (!sink_.streaming()) sink_.start_stream(serving::kEventStream);
    sink_.write(events);
    if (is_last) {
      sink_.end_stream();
    } else if (sink_.congested()) {
      chat_->set_paused(true);
    }
  }

  serving::ResponseSink& sink_;
  bool streams_;
  MessageWriter writer_;
  std::shared_ptr<ChatRun> chat_;
};

void serve_message(serving::ResponseSink& sink, serving::WorkQueues& queues, ChatService& chats,
                   const serving::BodyPtr& body, bool only_counts) {
  serving::TaskHandle::attach(queues.loop, sink)
      .offload(
          queues.for_body(body->text().size()), sink.context(), [&sink, &chats, body, only_counts] {
            return [&sink, &chats, only_counts,
                    request =
                        std::make_shared<MessageRequest>(read_request(body->text(), only_counts))] {
              if (only_counts) {
                respond_with_token_count(chats, std::move(request->chat), sink, "");
              } else {
                MessageTask::start(chats, std::move(*request), sink);
              }
            };
          });
}

}  // namespace

bool is_spoken_in(const http::Request& request) {
  std::string_view path = request.path;
  if (path.starts_with("/v1/")) path.remove_prefix(3);
  return path.starts_with("/messages") ||
         (path.starts_with("/models") && !request.header("anthropic-version").empty());
}

void add_routes(serving::Routes& routes, serving::WorkQueues& queues, ChatService& chats,
                const serving::Route::Check& check) {
  routes.add_protocol({is_spoken_in, error_body});
  for (const bool only_counts : {false, true}) {
    routes.add(
        {"POST", only_counts ? "/v1/messages/count_tokens" : "/v1/messages",
         serving::Route::Access::client, check,
         [&queues, &chats, only_counts](serving::Handler& handler, const serving::BodyPtr& body) {
           serve_message(handler, queues, chats, body, only_counts);
         }});
  }
}

}  // namespace tandem::api::anthropic
