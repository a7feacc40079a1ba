#include "api/ollama/generation.h"

#include "api/ollama/inner_request.h"
#include "api/ollama/reply.h"
#include "api/openai/routes.h"

namespace tandem::api::ollama {
namespace {

class ChatTask final : public serving::Task,
                       public ChatListener,
                       public std::enable_shared_from_this<ChatTask> {
 public:
  ChatTask(const Request& request, serving::ResponseSink& sink)
      : sink_(sink), reply_(request, sink) {}

  void start(ChatService& chats, ChatRequest chat) {
    sink_.attach(shared_from_this());
    chat_ = chats.start(std::move(chat), sink_.context(), *this);
  }

  void on_drained() override { chat_->set_paused(false); }
  std::string heartbeat() override { return reply_.heartbeat(); }
  std::string failure(const http::StatusError& error) override { return error_line(error); }

  void on_output(std::span<const MessageDelta> deltas, bool is_last) override {
    const auto self = shared_from_this();
    sink_.guarded([&] {
      reply_.add(deltas);
      if (is_last) {
        reply_.finish(chat_->progress().usage);
      } else if (sink_.congested()) {
        chat_->set_paused(true);
      }
    });
  }

  void on_error(const http::StatusError& error) override {
    const auto self = shared_from_this();
    sink_.report(error);
  }

 private:
  serving::ResponseSink& sink_;
  Reply reply_;
  std::shared_ptr<ChatRun> chat_;
};

class CompletionTask final : public InnerRequest {
 public:
  CompletionTask(const Request& request, serving::ResponseSink& sink)
      : InnerRequest(sink), reply_(request, sink) {}

  std::string heartbeat() override { return reply_.heartbeat(); }
  std::string failure(const http::StatusError& error) override { return error_line(error); }

 private:
  void on_stream() override { reply_.add({}); }

  void on_event(std::string_view json) override {
    Fields chunk({jinja::parse_variables(json, "The worker's reply"), ""});
    if (chunk["error"].is_set()) throw serving::read_stream_error(json);
    for (const Field& given : chunk["choices"].items()) {
      Fields choice(given);
      const MessageDelta delta{"", std::string(choice["text"].string().value_or("")), {}};
      reply_.add({&delta, 1});
      if (const auto reason = choice["finish_reason"].string()) outcome_.finish_reason = *reason;
    }
    if (!chunk["usage"].is_set()) return;
    Fields usage(chunk["usage"]);
    outcome_.prompt_tokens = usage["prompt_tokens"].integer(0).value_or(0);
    outcome_.output_tokens = usage["completion_tokens"].integer(0).value_or(0);
    outcome_.cached_tokens =
        Fields(usage["prompt_tokens_details"])["cached_tokens"].integer(0).value_or(0);
  }

  void on_end(std::string_view /*body*/) override {
    if (outcome_.finish_reason.empty()) {
      throw http::StatusError(502, "refused_by_worker",
                              "The worker's stream ended early. Send the request again.");
    }
    reply_.finish(outcome_);
  }

  Reply reply_;
  serving::Outcome outcome_;
};

// Any request loads its model, and this is the cheapest.
class LoadTask final : public InnerRequest {
 public:
  LoadTask(const Request& request, serving::ResponseSink& sink)
      : InnerRequest(sink), reply_(request, sink) {}

 private:
  void on_end(std::string_view /*body*/) override { reply_.finish_idle("load"); }

  Reply reply_;
};

// A worker that has gone holds no model, so no failure matters.
class UnloadTask final : public serving::Task, public ChangeListener {
 public:
  UnloadTask(const Request& request, serving::ResponseSink& sink) : reply_(request, sink) {}

  void on_done(const std::exception_ptr& /*failure*/) override { reply_.finish_idle("unload"); }

 private:
  Reply reply_;
};

}  // namespace

void start_generation(const Host& host, Request request, serving::ResponseSink& sink) {
  if (auto* chat = std::get_if<ChatRequest>(&request.work)) {
    std::make_shared<ChatTask>(request, sink)->start(host.chats, std::move(*chat));
  } else if (auto* completion = std::get_if<Request::Completion>(&request.work)) {
    std::make_shared<CompletionTask>(request, sink)
        ->start(host, "/v1/completions", std::move(completion->body));
  } else if (request.keep_alive && request.keep_alive->time == http::Clock::duration::zero()) {
    const auto task = std::make_shared<UnloadTask>(request, sink);
    sink.attach(task);
    host.unload ? host.unload(request.served_name, task) : task->on_done(nullptr);
  } else if (request.is_loaded && !(host.unload && request.is_tandem)) {
    Reply(request, sink).finish_idle("load");
  } else {
    JsonWriter json;
    json.begin_object().key("model").string(request.served_name).key("prompt").string("");
    std::make_shared<LoadTask>(request, sink)
        ->start(host, openai::kTokenizePath, json.end_object().take());
  }
}

}  // namespace tandem::api::ollama
