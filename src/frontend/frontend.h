#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>

#include "api/served_model.h"
#include "engine/generator.h"
#include "frontend/api_keys.h"
#include "frontend/origins.h"
#include "frontend/work_queue.h"
#include "http/event_loop.h"
#include "http/service.h"
#include "runtime/profiler.h"

namespace tandem::frontend {

class Handler;

struct FrontendOptions {
  ApiKeys keys;
  AllowedOrigins origins;
  http::Clock::duration heartbeat = std::chrono::seconds(10);
  Profiler* profiler = nullptr;  // Its routes exist only with one. Must outlive the front end.
};

// A model, and what runs it.
struct Backend {
  std::shared_ptr<const api::ServedModel> model;
  Generator* generator = nullptr;  // Must outlive the front end.
  std::function<bool()> stuck;
};

// The routes of an HTTP server. It belongs to the loop's thread, and must outlive the server.
class Frontend final : public http::Service {
 public:
  // `metrics` returns the body of /metrics.
  Frontend(http::EventLoop& loop, FrontendOptions options, std::function<std::string()> metrics);

  std::shared_ptr<http::Responder> accept(http::Exchange& exchange) override;

  // Until this is called, the answer is 503.
  void open(Backend backend) { backend_ = std::move(backend); }

  // Refuses new work, ends with an error what is unfinished after `patience`, and calls `done` once
  // when the last response has gone.
  void drain(http::Clock::duration patience, std::function<void()> done);

  [[nodiscard]] size_t requests_under_way() const { return handlers_.size(); }

  // How many requests have ended with each status. 499 stands for a client that left before one.
  [[nodiscard]] const std::map<int, uint64_t>& responses() const { return responses_; }

 private:
  friend class Handler;

  // Throws a Refusal unless new work is welcome.
  void check_available() const;
  WorkQueue& queue_for(size_t body_bytes);
  void retire(Handler& handler, int status);
  void cut_off();
  void end_drain();

  http::EventLoop& loop_;
  FrontendOptions options_;
  std::function<std::string()> metrics_;
  std::optional<Backend> backend_;
  std::unordered_set<Handler*> handlers_;
  std::map<int, uint64_t> responses_;

  bool draining_ = false;
  std::function<void()> on_drained_;
  http::Timer drain_deadline_;
  http::Timer last_words_deadline_;

  // Large bodies take turns on one thread, which bounds their memory and holds up no small one.
  WorkQueue small_bodies_;
  WorkQueue large_bodies_;
  WorkQueue bulky_replies_;  // Refuses nothing: a request has one job here at a time.
};

}  // namespace tandem::frontend
