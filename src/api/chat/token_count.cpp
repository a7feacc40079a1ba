#include "api/chat/token_count.h"

#include <utility>

#include "json/writer.h"

namespace tandem::api {
namespace {

class CountTask final : public serving::Task,
                        public ChatListener,
                        public std::enable_shared_from_this<CountTask> {
 public:
  CountTask(serving::ResponseSink& sink, std::string_view object) : sink_(sink), object_(object) {}

  void start(ChatService& chats, ChatRequest request) {
    chat_ = chats.start(std::move(request), sink_.context(), *this);
  }

  void on_output(std::span<const MessageDelta> /*deltas*/, bool is_last) override {
    if (!is_last) return;
    const auto self = shared_from_this();
    JsonWriter json;
    json.begin_object();
    if (!object_.empty()) json.key("object").string(object_);
    json.key("input_tokens").integer(chat_->progress().usage.prompt_tokens);
    sink_.respond(200, serving::kJson, json.end_object().take());
  }

  void on_error(const http::StatusError& error) override {
    const auto self = shared_from_this();
    sink_.report(error);
  }

 private:
  serving::ResponseSink& sink_;
  std::string_view object_;
  std::shared_ptr<ChatRun> chat_;
};

}  // namespace

void respond_with_token_count(ChatService& chats, ChatRequest request, serving::ResponseSink& sink,
                              std::string_view object) {
  const auto task = std::make_shared<CountTask>(sink, object);
  sink.attach(task);
  request.only_counts = true;
  task->start(chats, std::move(request));
}

}  // namespace tandem::api
