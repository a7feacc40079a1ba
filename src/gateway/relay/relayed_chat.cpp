#include "gateway/relay/relayed_chat.h"

#include <algorithm>
#include <utility>

#include "api/openai/routes.h"
#include "gateway/relay/chat_body.h"
#include "gateway/relay/chat_chunks.h"
#include "http/event_splitter.h"
#include "serving/errors.h"

namespace tandem::gateway {
namespace {

// Returns true if the chat has images, and could go on without all of them.
bool has_only_old_images(const api::Chat& chat) {
  return chat.has_images() && std::ranges::none_of(chat.messages, [](const api::Message& message) {
           return std::ranges::any_of(message.content.parts, &api::ContentPart::is_new);
         });
}

// Takes a Relay's response in place of a client, and turns it into a chat's deltas.
class RelayedChat final : public api::ChatRun, public serving::ResponseSink {
 public:
  RelayedChat(http::EventLoop& loop, const serving::RequestContext& client,
              api::ChatListener& listener)
      : ChatRun(loop, client, listener) {}

  void start(RelayHost& host, serving::WorkQueues& queues,
             const std::shared_ptr<const api::ChatRequest>& request, bool with_images = true) {
    only_counts_ = request->only_counts;
    const bool for_tandem = is_surely_tandem(host, *request);
    handle().offload(
        queues.for_body(request->bytes), client(),
        [this, &host, &queues, request, with_images, for_tandem] {
          return [this, &host, &queues, request, with_images,
                  body = std::make_shared<ChatBody>(*request, with_images, for_tandem)] {
            if (with_images && has_only_old_images(request->chat) && is_foreign(host, *request))
              start_without_images_ = [this, &host, &queues, request] {
                start(host, queues, request, false);
              };
            body_ = body;
            const api::Endpoint& endpoint =
                api::endpoint_at(only_counts_ ? api::openai::kTokenizePath : api::kTextModel.path);
            guarded([&] {
              Relay::start(host, endpoint, *this, std::make_shared<http::Body>(body->take_json()));
            });
          };
        });
  }

  [[nodiscard]] serving::RequestContext& context() override { return client(); }
  void attach(std::shared_ptr<serving::Task> task) override { relay_ = std::move(task); }
  [[nodiscard]] Stage stage() const override {
    return has_ended() ? Stage::answered : streams_ ? Stage::streaming : Stage::unanswered;
  }
  [[nodiscard]] bool congested() const override { return is_paused(); }

  void respond(int status, std::string_view /*content_type*/, std::string_view body,
               http::Headers headers) override {
    if (status == 400 && start_without_images_) {
      add_notice("an earlier image, which the model's server refused");
      std::exchange(start_without_images_, nullptr)();
    } else if (status != 200) {
      report(serving::read_error(status, body, headers));
    } else if (only_counts_) {
      guarded([&] { take_count(body); });
    } else {
      end_stream();
    }
  }

  void start_stream(std::string_view /*content_type*/) override {
    streams_ = true;
    notify_listener();
  }

  void write(std::string_view events) override {
    guarded([&] {
      splitter_.feed(events, [this](std::string_view event) {
        for (const std::string_view data : http::data_lines(event)) {
          if (data.find('{') != std::string_view::npos) add(chunks_.read(data, mutable_progress()));
        }
      });
    });
  }

  void end_stream() override {
    if (progress().usage.finish_reason.empty()) {
      report(http::StatusError(502, "refused_by_worker",
                               "The worker's stream ended early. Send the request again."));
    }
    finish();
    relay_.reset();
  }

  void report(const std::exception& error) override {
    fail_with(body_->for_client(serving::to_status_error(error)));
    relay_.reset();
  }

  void add_notice(std::string_view notice) override {
    client().notices->add(body_->for_client(std::string(notice)));
  }

 private:
  // A tandem worker omits the images that it cannot read. Another server refuses the chat.
  static bool is_foreign(const RelayHost& host, const api::ChatRequest& request) {
    const ListedModel* model =
        host.registry.entry_of(host.registry.resolve_model(request.model, api::kTextModel));
    return model != nullptr && !model->is_tandem;
  }

  static bool is_surely_tandem(const RelayHost& host, const api::ChatRequest& request) {
    try {
      return !is_foreign(host, request);
    } catch (const std::exception&) {
      return false;  // The relay reports an unknown model.
    }
  }

  void on_resumed() override {
    if (const auto relay = relay_; relay && !is_paused()) guarded([&] { relay->on_drained(); });
  }

  void take_count(std::string_view body) {
    const auto reply = jinja::JsonReader("The worker's reply").read(body);
    const api::Field count =
        api::Fields({reply.value_or(jinja::Value()), "The worker's reply"})["count"];
    if (!count.is_set())
      throw http::StatusError(502, "refused_by_worker",
                              "This model's worker cannot count a chat's tokens.");
    mutable_progress().usage.prompt_tokens = count.integer(0).value_or(0);
    finish();
    relay_.reset();
  }

  bool only_counts_ = false;
  bool streams_ = false;
  std::function<void()> start_without_images_;
  std::shared_ptr<const ChatBody> body_;
  http::EventSplitter splitter_;
  ChatChunkReader chunks_;
  std::shared_ptr<serving::Task> relay_;
};

}  // namespace

api::ModelDefaults RelayedChatService::defaults_of(const std::string& name) const {
  const ListedModel* model =
      host_.registry.entry_of(host_.registry.resolve_model(name, api::kTextModel));
  return model != nullptr ? model->defaults : api::ModelDefaults();
}

std::shared_ptr<api::ChatRun> RelayedChatService::start(api::ChatRequest request,
                                                        const serving::RequestContext& client,
                                                        api::ChatListener& listener) {
  auto chat = std::make_shared<RelayedChat>(queues_.loop, client, listener);
  chat->start(host_, queues_, std::make_shared<const api::ChatRequest>(std::move(request)));
  return chat;
}

}  // namespace tandem::gateway
