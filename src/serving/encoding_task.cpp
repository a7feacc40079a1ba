#include "serving/encoding_task.h"

#include "api/embeddings/routes.h"
#include "retrieval/encoder_worker.h"
#include "serving/task_address.h"

namespace tandem::serving {
namespace {

using api::embeddings::EncodingCall;

// It belongs to the loop's thread. Others read the request, encode it and write the reply.
class EncodingTask final : public Task, public std::enable_shared_from_this<EncodingTask> {
 public:
  EncodingTask(Caller& caller, ModelTask::Threads& threads, BackendPtr backend)
      : caller_(caller), threads_(threads), backend_(std::move(backend)) {}

  [[nodiscard]] Caller& caller() const { return caller_; }

  void read(BodyPtr body) {
    const bool is_large = body->text().size() >= ModelTask::kLargeBodyBytes;
    address().offload(is_large ? threads_.corpora : threads_.small_bodies,
                      [body = std::move(body), model = backend_->model, id = caller_.record().id] {
                        auto call = std::make_shared<EncodingCall>(
                            model->encoder.ranks
                                ? api::embeddings::read_rerank(body->text(), *model, id)
                                : api::embeddings::read_embeddings(body->text(), *model));
                        return [call](EncodingTask& self) { self.order(call); };
                      });
  }

 private:
  using Address = TaskAddress<EncodingTask>;
  using Embeddings = std::vector<retrieval::Embedding>;

  Address address() { return {threads_.loop, weak_from_this()}; }

  void order(const std::shared_ptr<EncodingCall>& call) {
    caller_.record().details =
        fmt::format(" texts={} prompt_tokens={}", call->passages.size(), call->tokens);
    order_ = backend_->encoder->submit(
        std::move(call->passages),
        [address = address(), call](Embeddings embeddings, const std::exception_ptr& error) {
          if (error) {
            address.fail(error);
            return;
          }
          address.post([call, all = std::make_shared<Embeddings>(std::move(embeddings))](
                           EncodingTask& self) { self.reply(call, all); });
        });
  }

  void reply(const std::shared_ptr<EncodingCall>& call,
             const std::shared_ptr<Embeddings>& embeddings) {
    address().offload(threads_.bulky_replies, [call, embeddings] {
      return [json = call->reply(std::move(*embeddings))](EncodingTask& self) {
        self.caller_.respond(200, kJson, json);
      };
    });
  }

  Caller& caller_;
  ModelTask::Threads& threads_;
  BackendPtr backend_;
  std::shared_ptr<void> order_;
};

}  // namespace

void start_encoding_task(Caller& caller, ModelTask::Threads& threads, BodyPtr body,
                         const BackendPtr& backend) {
  const auto task = std::make_shared<EncodingTask>(caller, threads, backend);
  caller.attach(task);
  task->read(std::move(body));
}

}  // namespace tandem::serving
