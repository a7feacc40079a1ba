#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>

#include "http/event_loop.h"
#include "serving/response_sink.h"
#include "serving/routes.h"
#include "serving/running_call.h"
#include "serving/work_queue.h"

namespace tandem::serving {

// Reads a request on another thread, runs the generation that it asks for, and delivers the reply.
// It belongs to the loop's thread: other threads hold it weakly, and post to it.
class ModelTask final : public Task, public std::enable_shared_from_this<ModelTask> {
 public:
  static constexpr size_t kLargeBodyBytes = 256 << 10;

  struct Threads {
    static constexpr size_t kMostWaitingBodies = 4096;

    http::EventLoop& loop;
    // Large bodies take turns on one thread, which bounds their memory and holds up no small one.
    WorkQueue small_bodies{2, kMostWaitingBodies};
    WorkQueue large_bodies{1, kMostWaitingBodies};
    WorkQueue corpora{1, kMostWaitingBodies};  // Large ones for encoders, which come in bulk.
    WorkQueue bulky_replies{2, SIZE_MAX};      // A request has one job here at a time.
  };

  // Turns a body into the response's JSON, or into a call for `generator`.
  using Reading = std::variant<std::string, api::Call>;
  using Read = std::function<Reading(std::string_view body)>;

  static void start(ResponseSink& sink, Threads& threads, BodyPtr body,
                    std::shared_ptr<Generator> generator, Read read);

  ModelTask(ResponseSink& sink, Threads& threads) : sink_(sink), threads_(threads) {}

  void on_drained() override;
  std::string heartbeat() override { return advancing_ ? "" : call_->heartbeat(); }
  std::string failure(const std::string& error_body) override { return call_->failure(error_body); }

 private:
  struct Job;

  // Any thread may call it. `action` runs on the loop's, if the task is still there.
  static void post(http::EventLoop& loop, std::weak_ptr<ModelTask> task,
                   std::function<void(ModelTask&)> action);

  void take_over(Job& job);
  void advance();
  void advance_on_worker();
  void deliver(const RunningCall::Progress& progress);

  ResponseSink& sink_;
  Threads& threads_;
  std::shared_ptr<RunningCall> call_;
  bool advancing_ = false;    // On a worker thread.
  bool events_wait_ = false;  // For that, or for the client to take earlier output.
};

}  // namespace tandem::serving
