#pragma once

#include <exception>
#include <functional>
#include <memory>

#include "api/notices.h"
#include "engine/generator.h"
#include "http/event_loop.h"
#include "serving/work_queue.h"

namespace tandem::serving {

// How other threads reach a task, which belongs to the loop's. Nothing happens if it has gone, and
// what an action throws becomes the response of the task's caller().
template <class Kind>
struct TaskAddress {
  http::EventLoop& loop;
  std::weak_ptr<Kind> task;

  void post(std::function<void(Kind&)> action) const {
    loop.post([task = task, action = std::move(action)] {
      if (const auto self = task.lock()) self->caller().guarded([&] { action(*self); });
    });
  }
  void fail(std::exception_ptr error) const {
    post([error = std::move(error)](Kind& /*self*/) { std::rethrow_exception(error); });
  }

  // Runs `work` on the queue, and posts the action that it returns. A full queue is a BusyError.
  // Only the task itself, on the loop's thread, may call it.
  template <class Work>
  void offload(WorkQueue& queue, Work work) const {
    const auto self = task.lock();
    const bool accepted = queue.submit(
        [address = *this, notices = self->caller().notices(), work = std::move(work)] {
          try {
            const api::Notices::Scope scope(*notices);
            if (!address.task.expired()) address.post(work());
          } catch (const std::exception&) {
            address.fail(std::current_exception());
          }
        },
        self->caller().owner());
    if (!accepted)
      throw BusyError("Too many requests are waiting to be read. Try again shortly.", 1);
  }
};

}  // namespace tandem::serving
