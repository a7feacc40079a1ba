#include "serving/model_task.h"

#include <utility>

namespace tandem::serving {

// What a worker thread does for a request: parse, tokenize and start the generation.
struct ModelTask::Job {
  void run(http::EventLoop& loop, const std::weak_ptr<ModelTask>& task) {
    try {
      const api::Notices::Scope scope(*notices);
      auto parsed = read(body->text());
      if (auto* whole = std::get_if<std::string>(&parsed)) {
        json = std::move(*whole);
      } else if (!task.expired()) {
        call =
            std::make_shared<RunningCall>(std::get<api::Call>(std::move(parsed)), *generator,
                                          [&loop, task] { post(loop, task, &ModelTask::advance); });
      }
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    body.reset();
  }

  BodyPtr body;
  Read read;
  api::NoticesPtr notices;
  std::shared_ptr<Generator> generator;

  std::string json;
  std::shared_ptr<RunningCall> call;
  std::exception_ptr error;
};

void ModelTask::post(http::EventLoop& loop, std::weak_ptr<ModelTask> task,
                     std::function<void(ModelTask&)> action) {
  loop.post([task = std::move(task), action = std::move(action)] {
    if (const auto self = task.lock()) self->sink_.guarded([&] { action(*self); });
  });
}

void ModelTask::start(ResponseSink& sink, Threads& threads, BodyPtr body,
                      std::shared_ptr<Generator> generator, Read read) {
  const auto task = std::make_shared<ModelTask>(sink, threads);
  sink.attach(task);
  WorkQueue& queue =
      body->text().size() < kLargeBodyBytes ? threads.small_bodies : threads.large_bodies;
  auto job = std::make_shared<Job>();
  job->body = std::move(body);
  job->read = std::move(read);
  job->notices = sink.notices();
  job->generator = std::move(generator);
  const bool accepted = queue.submit(
      [&loop = threads.loop, weak = std::weak_ptr(task), job = std::move(job)]() mutable {
        if (weak.expired()) return;
        job->run(loop, weak);
        post(loop, weak, [job = std::move(job)](ModelTask& self) { self.take_over(*job); });
      },
      sink.owner());
  if (!accepted) throw BusyError("Too many requests are waiting to be read. Try again shortly.", 1);
}

void ModelTask::on_drained() {
  if (events_wait_) advance();
}

void ModelTask::take_over(Job& job) {
  if (job.error) std::rethrow_exception(job.error);
  if (!job.call) {
    sink_.respond(200, kJson, job.json);
    return;
  }
  call_ = std::move(job.call);
  if (call_->streams()) sink_.start_stream(kEventStream);
  advance();
}

void ModelTask::advance() {
  if (!call_) return;  // The wake came first, and take_over() will look.
  // Events that are left with the generator make it pause this request.
  events_wait_ = advancing_ || (sink_.streaming() && sink_.congested());
  if (events_wait_) return;
  if (call_->bulky()) {
    advance_on_worker();
  } else {
    deliver(call_->advance());
  }
}

void ModelTask::advance_on_worker() {
  // The call is held weakly, so that a hang-up cancels it without waiting for its turn.
  advancing_ = threads_.bulky_replies.submit(
      [&loop = threads_.loop, weak = weak_from_this(), weak_call = std::weak_ptr(call_)] {
        auto call = weak_call.lock();
        if (!call) return;
        RunningCall::Progress progress = std::exchange(call, nullptr)->advance();
        post(loop, weak, [progress = std::move(progress)](ModelTask& self) {
          self.advancing_ = false;
          self.deliver(progress);
          if (self.events_wait_ && !progress.done) self.advance();
        });
      },
      sink_.owner());
}

void ModelTask::deliver(const RunningCall::Progress& progress) {
  sink_.note(progress.outcome);
  if (progress.error) std::rethrow_exception(progress.error);
  if (sink_.streaming()) {
    sink_.write(progress.output);
    if (progress.done) sink_.end_stream();
  } else if (progress.done) {
    sink_.respond(200, kJson, progress.output);
  }
}

}  // namespace tandem::serving
