#include "serving/offload.h"

#include <utility>

#include "base/error.h"

namespace tandem::serving {

TaskHandle::TaskHandle(http::EventLoop& loop, std::weak_ptr<void> task, ResponseSink& sink)
    : TaskHandle(loop, std::move(task),
                 [&sink](const std::exception& error) { sink.report(error); }) {}

TaskHandle TaskHandle::attach(http::EventLoop& loop, ResponseSink& sink) {
  const auto task = std::make_shared<Task>();
  sink.attach(task);
  return {loop, task, sink};
}

void TaskHandle::post(Continuation continuation) const {
  loop_->post([task = task_, on_error = on_error_, continuation = std::move(continuation)] {
    const std::shared_ptr<void> alive = task.lock();
    try {
      if (alive) continuation();
    } catch (const std::exception& error) {
      on_error(error);
    }
  });
}

void TaskHandle::fail(std::exception_ptr error) const {
  post([error = std::move(error)] { std::rethrow_exception(error); });
}

void TaskHandle::offload(WorkQueue& queue, const RequestContext& client,
                         std::function<Continuation()> work) const {
  auto job = [handle = *this, notices = client.notices, work = std::move(work)]() mutable {
    if (handle.expired()) return;
    std::exception_ptr error;
    try {
      const Notices::Scope scope(*notices);
      // The work is destroyed before its result is posted, which frees the request's body.
      Continuation continuation = std::exchange(work, nullptr)();
      if (continuation) handle.post(std::move(continuation));
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    // Handed over only now, the error has one owner at a time. ThreadSanitizer cannot see the
    // standard library count its owners, and would take a shared one for a race.
    if (error) handle.fail(std::move(error));
  };
  if (!queue.submit(std::move(job), std::to_string(client.share.key))) {
    fail(std::make_exception_ptr(
        BusyError("Too many requests are waiting to be read. Try again shortly.", 1)));
  }
}

void respond_from(WorkQueue& queue, http::EventLoop& loop, ResponseSink& sink,
                  std::function<std::string()> make_body) {
  TaskHandle::attach(loop, sink)
      .offload(queue, sink.context(), [&sink, make_body = std::move(make_body)] {
        return [&sink, body = make_body()] { sink.respond(200, kJson, body); };
      });
}

}  // namespace tandem::serving
