#include "api/chat/local_chat.h"

#include <utility>

#include "api/generation/choice_assembler.h"
#include "api/generation/record.h"

namespace tandem::api {
namespace {

using RequestPtr = std::shared_ptr<const ChatRequest>;

class LocalChat final : public ChatRun {
 public:
  LocalChat(serving::WorkQueues& queues, const serving::RequestContext& client,
            ChatListener& listener)
      : ChatRun(queues.loop, client, listener), queues_(queues) {}

  void start(ModelSource& models, const RequestPtr& request) {
    try {
      model_wait_ = with_model(
          models, request->model, &kTextModel,
          [this, request](const ModelLease& model) {
            mutable_progress().model = requested_name(request->model, *model->model);
            client().report->operation = request->only_counts ? "" : "chat";
            client().report->model = model->model->names.front();
            request->only_counts ? count(request, model) : prepare(request, model);
          },
          [this](const std::exception& error) { fail_with(error); });
    } catch (const std::exception& error) {
      fail_with(error);
    }
  }

 private:
  // The members are in this order because each needs those before it.
  struct Running {
    Running(ModelLease lease, GenerationSpec spec)
        : model(std::move(lease)), choices(std::move(spec), *model->model->tokenizer) {}

    ModelLease model;
    ChoiceAssembler choices;
    std::unique_ptr<Generation> generation;
  };

  [[nodiscard]] serving::WorkQueue& queue_for(const ChatRequest& request) const {
    return request.chat.has_images() ? queues_.with_images : queues_.for_body(request.bytes);
  }

  void count(const RequestPtr& request, const ModelLease& model) {
    handle().offload(
        queue_for(*request), client(), [this, request, model, tenant = client().tenant] {
          return
              [this, tokens = std::ssize(tokenize_chat(*request, *model->model, tenant.salt("")))] {
                mutable_progress().usage.prompt_tokens = tokens;
                finish();
              };
        });
  }

  void prepare(const RequestPtr& request, const ModelLease& model) {
    handle().offload(queue_for(*request), client(),
                     [this, request, model, handle = handle(), tenant = client().tenant,
                      generator = dynamic_cast<const TextBackend&>(*model).generator_for(
                          client())]() -> serving::TaskHandle::Continuation {
                       PreparedChat chat = prepare_chat(*request, *model->model, tenant.salt(""));
                       std::vector<GenerationRequest> requests = chat.spec.requests(*model->model);
                       record_chat(*model->model, requests.front(), chat.variables);
                       if (handle.expired()) return nullptr;
                       const auto running = std::make_shared<Running>(model, std::move(chat.spec));
                       running->generation = generator->start(std::move(requests), [this, handle] {
                         handle.post([this] { advance(); });
                       });
                       return [this, running] {
                         running_ = running;
                         notify_listener();
                         advance();
                       };
                     });
  }

  void on_resumed() override { advance(); }

  // Events that are not taken from the generator make it pause this request.
  void advance() {
    if (!running_ || is_paused() || has_ended()) return;
    ChoiceAssembler& choices = running_->choices;
    choices.advance(*running_->generation,
                    [this](int /*choice*/, ChoiceDelta delta) { take(std::move(delta)); });
    note_usage();
    if (choices.done()) finish();
  }

  void take(ChoiceDelta delta) {
    for (ToolCallDelta& call : delta.calls) {
      if (call.name)
        call.id = call_id(client().id, running_->choices.prompt(0).tokens.size(), 0, call.index);
    }
    if (delta.finish) {
      has_called_ = delta.has_called;
      mutable_progress().stop_string = delta.stop_string;
    }
    note_usage();
    add({std::move(delta.reasoning), std::move(delta.text), std::move(delta.calls)});
  }

  void note_usage() {
    serving::Outcome& usage = mutable_progress().usage;
    usage = running_->choices.outcome();
    if (has_called_) usage.finish_reason = "tool_calls";
    client().report->outcome = usage;
  }

  serving::WorkQueues& queues_;
  std::shared_ptr<serving::Task> model_wait_;
  std::shared_ptr<Running> running_;
  bool has_called_ = false;
};

}  // namespace

ModelDefaults LocalChatService::defaults_of(const std::string& name) const {
  const std::vector<OfferedModel> offered = models_->offered();
  return ModelDefaults::of(*offered[choose_model(name, &kTextModel, offered)].model);
}

std::shared_ptr<ChatRun> LocalChatService::start(ChatRequest request,
                                                 const serving::RequestContext& client,
                                                 ChatListener& listener) {
  auto chat = std::make_shared<LocalChat>(queues_, client, listener);
  chat->start(*models_, std::make_shared<const ChatRequest>(std::move(request)));
  return chat;
}

}  // namespace tandem::api
