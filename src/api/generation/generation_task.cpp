#include "api/generation/generation_task.h"

#include <utility>

#include "api/generation/running_call.h"

namespace tandem::api {
namespace {

class GenerationTask final : public serving::Task,
                             public std::enable_shared_from_this<GenerationTask> {
 public:
  using Continuation = serving::TaskHandle::Continuation;

  GenerationTask(serving::ResponseSink& sink, serving::WorkQueues& queues)
      : sink_(sink), queues_(queues) {}

  void start(serving::BodyPtr body, std::shared_ptr<Generator> generator,
             std::function<Call(std::string_view)> read) {
    serving::WorkQueue& queue = queues_.for_prompt(body->text());
    handle().offload(queue, sink_.context(),
                     [this, handle = handle(), body = std::move(body),
                      generator = std::move(generator), read = std::move(read)]() -> Continuation {
                       Call call = read(body->text());
                       if (handle.expired()) return nullptr;
                       const auto wake = [this, handle] { handle.post([this] { advance(); }); };
                       return
                           [this, running = std::make_shared<RunningCall>(
                                      std::move(call), *generator, wake)] { take_over(running); };
                     });
  }

  void on_drained() override {
    if (events_wait_) advance();
  }
  std::string heartbeat() override { return advancing_ ? "" : call_->heartbeat(); }
  std::string failure(const http::StatusError& error) override { return call_->failure(error); }

 private:
  serving::TaskHandle handle() { return {queues_.loop, weak_from_this(), sink_}; }

  void take_over(std::shared_ptr<RunningCall> call) {
    call_ = std::move(call);
    if (call_->streams()) sink_.start_stream(serving::kEventStream);
    advance();
  }

  void advance() {
    if (!call_) return;  // The wake came early, and take_over() will check for events.
    // Events that are not taken from the generator make it pause this request.
    events_wait_ = advancing_ || (sink_.streaming() && sink_.congested());
    if (events_wait_) return;
    if (call_->bulky()) {
      advance_off_loop();
    } else {
      deliver(call_->advance());
    }
  }

  void advance_off_loop() {
    advancing_ = true;
    // The call is held weakly, so that a hang-up cancels it without waiting for its turn.
    handle().offload(queues_.bulky_replies, sink_.context(),
                     [this, weak = std::weak_ptr(call_)]() -> Continuation {
                       const std::shared_ptr<RunningCall> call = weak.lock();
                       if (!call) return nullptr;
                       return [this, progress = call->advance()] {
                         advancing_ = false;
                         deliver(progress);
                         if (events_wait_ && !progress.done) advance();
                       };
                     });
  }

  void deliver(const RunningCall::Progress& progress) {
    sink_.context().report->outcome = progress.outcome;
    if (progress.error) std::rethrow_exception(progress.error);
    if (sink_.streaming()) {
      sink_.write(progress.output);
      if (progress.done) sink_.end_stream();
    } else if (progress.done) {
      sink_.respond(200, serving::kJson, progress.output);
    }
  }

  serving::ResponseSink& sink_;
  serving::WorkQueues& queues_;
  std::shared_ptr<RunningCall> call_;
  bool advancing_ = false;    // Another thread is writing the reply.
  bool events_wait_ = false;  // New events wait for that thread, or for a slow client.
};

}  // namespace

void start_generation_task(serving::ResponseSink& sink, serving::WorkQueues& queues,
                           serving::BodyPtr body, std::shared_ptr<Generator> generator,
                           std::function<Call(std::string_view body)> read) {
  const auto task = std::make_shared<GenerationTask>(sink, queues);
  sink.attach(task);
  task->start(std::move(body), std::move(generator), std::move(read));
}

}  // namespace tandem::api
