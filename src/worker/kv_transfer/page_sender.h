#pragma once

#include <memory>

#include "engine/engine.h"
#include "serving/handler.h"
#include "serving/offload.h"
#include "worker/kv_transfer/page_stream.h"

namespace tandem::worker {

// The prefill worker's side of a KV transfer. It computes a prompt, and streams its pages as they
// fill.
class PageSender final : public serving::Task, public std::enable_shared_from_this<PageSender> {
 public:
  // The host has what all transfers share. It must outlive them.
  struct Host {
    http::EventLoop& loop;
    Engine& engine;
    uint64_t pages_sent = 0;
  };

  static void start(Host& host, serving::Handler& handler, std::string_view body);

  PageSender(Host& host, serving::Handler& handler, const page_stream::Request& request);

  void on_drained() override;
  std::string failure(const http::StatusError& error) override;

 private:
  [[nodiscard]] serving::TaskHandle handle() { return {host_.loop, weak_from_this(), handler_}; }
  void tick();
  void take_events();
  void borrow();
  void on_loan(PromptPages::Views pages);
  void send();

  Host& host_;
  serving::Handler& handler_;
  std::unique_ptr<PromptPages> pages_;
  std::unique_ptr<Generation> generation_;  // This comes after the pages, which its `wake` calls.
  http::Timer timer_;
  http::Clock::time_point drained_ = http::Clock::now();

  int next_page_;
  PromptPages::Views unsent_;  // These are in reverse order.
  bool borrowing_ = false;
  std::optional<int> computed_tokens_;  // This is set once the prompt is computed.
  bool loan_is_last_ = false;
};

}  // namespace tandem::worker
