#pragma once

#include <exception>
#include <functional>
#include <memory>

#include "http/event_loop.h"

namespace tandem::frontend {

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
};

}  // namespace tandem::frontend
