#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string>

#include "http/event_loop.h"
#include "serving/response_sink.h"
#include "serving/work_queue.h"

namespace tandem::serving {

// The threads that do a server's slow work, so that its event loop never waits.
struct WorkQueues {
  static constexpr size_t kLargeBodyBytes = 256 << 10;
  static constexpr size_t kMostWaiting = 4096;

  [[nodiscard]] WorkQueue& for_body(size_t bytes) {
    return bytes < kLargeBodyBytes ? small_bodies : large_bodies;
  }
  // Serves a body whose chat is prepared as it is parsed. A wrong guess only changes the thread.
  [[nodiscard]] WorkQueue& for_prompt(std::string_view body) {
    const bool has_images = body.find("\"image_url\"") != std::string_view::npos ||
                            body.find("\"images\"") != std::string_view::npos;
    return has_images ? with_images : for_body(body.size());
  }

  http::EventLoop& loop;
  WorkQueue small_bodies{2, kMostWaiting};
  // Large bodies take turns on one thread, which bounds their memory and holds up no small one.
  WorkQueue large_bodies{1, kMostWaiting};
  // Large bodies for encoders come in bulk, so they have a thread of their own.
  WorkQueue corpora{1, kMostWaiting};
  // Images are fetched and decoded, which takes long however small their body is.
  WorkQueue with_images{2, kMostWaiting};
  // This needs no limit, since a request has one job here at a time.
  WorkQueue bulky_replies{2, SIZE_MAX};
};

// A weak reference to a task on the loop's thread, by which other threads reach it. A continuation
// runs on the loop while the task is held alive, so it may capture the task's `this`. If the task
// has gone, the continuation is dropped.
class TaskHandle {
 public:
  using Continuation = std::function<void()>;
  using OnError = std::function<void(const std::exception&)>;

  // `on_error` runs on the loop, and gets what a continuation or offloaded work throws.
  TaskHandle(http::EventLoop& loop, std::weak_ptr<void> task, OnError on_error)
      : loop_(&loop), task_(std::move(task)), on_error_(std::move(on_error)) {}
  // Errors become the response of `sink`, to which the task must be attached.
  TaskHandle(http::EventLoop& loop, std::weak_ptr<void> task, ResponseSink& sink);
  // Attaches a task with no state to `sink`. It lasts for as long as the client waits.
  static TaskHandle attach(http::EventLoop& loop, ResponseSink& sink);

  [[nodiscard]] bool expired() const { return task_.expired(); }
  void post(Continuation continuation) const;
  void fail(std::exception_ptr error) const;
  // Runs `work` on `queue`, where API keys take turns, and posts the continuation that it returns,
  // if any. What the work reports as ignored goes to `client`. A full queue is a BusyError, which
  // is posted too.
  void offload(WorkQueue& queue, const RequestContext& client,
               std::function<Continuation()> work) const;

 private:
  http::EventLoop* loop_;
  std::weak_ptr<void> task_;
  OnError on_error_;
};

// Responds with the JSON that `make_body` returns on a thread of `queue`.
void respond_from(WorkQueue& queue, http::EventLoop& loop, ResponseSink& sink,
                  std::function<std::string()> make_body);

}  // namespace tandem::serving
