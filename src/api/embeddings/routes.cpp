#include "api/embeddings/routes.h"

#include <utility>

#include "api/embeddings/requests.h"

namespace tandem::api::embeddings {
namespace {

// Other threads read the request, run the encoder and write the reply. This task passes the request
// between them.
class EncoderTask final : public serving::Task, public std::enable_shared_from_this<EncoderTask> {
 public:
  using Read = std::function<EncodingCall(std::string_view body, const ServedModel& model)>;

  static void start(serving::ResponseSink& sink, serving::WorkQueues& queues, serving::BodyPtr body,
                    const ModelLease& model, Read read) {
    const auto task = std::make_shared<EncoderTask>(sink, queues, model);
    sink.attach(task);
    const bool is_large = body->text().size() >= serving::WorkQueues::kLargeBodyBytes;
    task->handle().offload(
        is_large ? queues.corpora : queues.small_bodies, sink.context(),
        [&task = *task, body = std::move(body), served = model->model, read = std::move(read)] {
          return [&task, call = std::make_shared<EncodingCall>(read(body->text(), *served))] {
            task.submit(call);
          };
        });
  }

  EncoderTask(serving::ResponseSink& sink, serving::WorkQueues& queues, const ModelLease& model)
      : sink_(sink),
        queues_(queues),
        backend_(std::static_pointer_cast<const EncoderBackend>(model)) {}

 private:
  using Outputs = std::vector<retrieval::Embedding>;

  serving::TaskHandle handle() { return {queues_.loop, weak_from_this(), sink_}; }

  void submit(const std::shared_ptr<EncodingCall>& call) {
    serving::Report& report = *sink_.context().report;
    report.details = {{"texts", int64_t{std::ssize(call->passages)}}};
    submission_ = backend_->worker->submit(
        std::move(call->passages),
        [this, handle = handle(), call](Outputs outputs, const std::exception_ptr& error) {
          if (error) {
            handle.fail(error);
          } else {
            handle.post([this, call, all = std::make_shared<Outputs>(std::move(outputs))] {
              reply(call, all);
            });
          }
        },
        sink_.context().share);
    report.outcome.emplace().prompt_tokens = call->tokens;
  }

  void reply(const std::shared_ptr<EncodingCall>& call, const std::shared_ptr<Outputs>& outputs) {
    handle().offload(queues_.bulky_replies, sink_.context(), [this, call, outputs] {
      return [this, json = call->reply(std::move(*outputs))] {
        sink_.respond(200, serving::kJson, json);
      };
    });
  }

  serving::ResponseSink& sink_;
  serving::WorkQueues& queues_;
  std::shared_ptr<const EncoderBackend> backend_;
  std::shared_ptr<void> submission_;
};

}  // namespace

void start_embeddings(serving::ResponseSink& sink, serving::WorkQueues& queues,
                      serving::BodyPtr body, const ModelLease& model) {
  EncoderTask::start(sink, queues, std::move(body), model, read_embeddings);
}

void start_rerank(serving::ResponseSink& sink, serving::WorkQueues& queues, serving::BodyPtr body,
                  const ModelLease& model) {
  EncoderTask::start(sink, queues, std::move(body), model,
                     [id = sink.context().id](std::string_view text, const ServedModel& served) {
                       return read_rerank(text, served, id, /*is_cohere=*/false);
                     });
}

void start_cohere_rerank(serving::ResponseSink& sink, serving::WorkQueues& queues,
                         serving::BodyPtr body, const ModelLease& model) {
  EncoderTask::start(sink, queues, std::move(body), model,
                     [id = sink.context().id](std::string_view text, const ServedModel& served) {
                       return read_rerank(text, served, id, /*is_cohere=*/true);
                     });
}

}  // namespace tandem::api::embeddings
