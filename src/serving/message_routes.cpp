// Anthropic's /v1/messages.

#include "api/anthropic/reply.h"
#include "api/anthropic/request.h"
#include "serving/count_task.h"
#include "serving/dialect_host.h"
#include "serving/inner_call.h"

namespace tandem::serving {
namespace {

namespace anthropic = api::anthropic;

class MessageTask final : public Task, public std::enable_shared_from_this<MessageTask> {
 public:
  MessageTask(DialectHost& host, Handler& handler)
      : host_(host),
        handler_(handler),
        chat_(host.frontend().loop(), handler, InnerCall::kChat, [this] {
          const auto self = shared_from_this();
          handler_.guarded([this] { advance(); });
        }) {}

  void start(const anthropic::MessageRequest& request) {
    handler_.attach(shared_from_this());
    streams_ = request.stream;
    writer_.set_limit(request.max_tokens);
    chat_.send(host_.dispatch(), request.chat_body);
  }

  void on_drained() override { chat_.pause(false); }
  std::string heartbeat() override { return std::string(anthropic::kPing); }
  std::string failure(const std::string& error_body) override {
    return anthropic::stream_failure(error_body);
  }

 private:
  void advance() {
    handler_.record().details = chat_.record().details;
    const std::string bytes = chat_.take();
    if (streams_ && !handler_.streaming()) handler_.start_stream(kEventStream);
    std::string events = writer_.read(bytes);
    if (chat_.ended()) events += writer_.finish();
    handler_.note(writer_.outcome());
    if (!streams_) {
      if (chat_.ended()) handler_.respond(200, kJson, writer_.message());
      return;
    }
    handler_.write(events);
    if (chat_.ended()) {
      handler_.end_stream();
    } else if (handler_.congested()) {
      chat_.pause(true);
    }
  }

  DialectHost& host_;
  Handler& handler_;

  bool streams_ = false;
  anthropic::MessageWriter writer_;
  InnerCall chat_;
};

void serve_message(DialectHost& host, Handler& handler, const BodyPtr& body, bool counts) {
  const auto read = [&host, &handler, body, counts]() -> DialectHost::Sequel {
    return [&host, &handler, counts, request = anthropic::read_request(body->text(), counts)] {
      if (counts) {
        count_tokens(host, handler, request.chat_body, "");
      } else {
        std::make_shared<MessageTask>(host, handler)->start(request);
      }
    };
  };
  host.read(handler.owner(), await(handler), body->text().size(), with_notices(handler, read),
            reporter(handler));
}

}  // namespace

void add_message_routes(DialectHost& host, const Route::Check& check) {
  for (const bool counts : {false, true}) {
    host.frontend().routes().add({"POST", counts ? "/v1/messages/count_tokens" : "/v1/messages",
                                  Route::Access::client, check,
                                  [&host, counts](Handler& handler, const BodyPtr& body) {
                                    serve_message(host, handler, body, counts);
                                  }});
  }
}

}  // namespace tandem::serving
