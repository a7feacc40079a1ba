#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>

#include "engine/channel.h"
#include "worker/kv_transfer/page_pull.h"

namespace tandem::worker {

// Has prefill workers compute a decode worker's prompts. An admitted request waits in the engine
// until its pages have arrived, so after any fault the engine just computes what is missing.
class RemotePrefill {
 public:
  // `loop` and `engine` must outlive this.
  RemotePrefill(http::EventLoop& loop, Engine& engine, std::string peer_key,
                std::optional<http::TlsTrust> trust);

  // Returns the engine as a generator whose prompts are computed at `peer`, which is sent
  // `headers`. Any thread may call it while this object lives.
  [[nodiscard]] std::shared_ptr<Generator> generator(http::Url peer, http::Headers headers);

  [[nodiscard]] uint64_t pages_received() const { return pages_received_; }
  [[nodiscard]] uint64_t failures() const { return failures_; }

 private:
  class Pair;

  // One call's distinct prompts, whose pages are pulled one prompt after another.
  struct PrefillRequest {
    struct Prompt {
      int index;  // This is the index of the prompt's first request.
      page_stream::Request pages;
    };
    http::Url peer;
    http::Headers headers;
    std::deque<Prompt> prompts;
    std::unique_ptr<Channel::Hold> hold;
    std::shared_ptr<PagePull> pull;
  };

  void dispatch();
  void advance(PrefillRequest& prefill, int& pulls_from_peer);
  void pull(PrefillRequest& prefill);
  void on_pulled(PrefillRequest& prefill, const PagePull::Result& result);
  void give_up(PrefillRequest& prefill, std::string_view cause);

  http::EventLoop& loop_;
  Engine& engine_;
  std::string peer_key_;
  std::optional<http::TlsTrust> trust_;  // The system's authorities are loaded when first needed.
  std::map<std::string, http::Clock::time_point> shunned_until_;
  std::list<std::shared_ptr<PrefillRequest>> prefills_;  // The oldest comes first.
  http::Timer sweep_;
  uint64_t pages_received_ = 0;
  uint64_t failures_ = 0;
};

}  // namespace tandem::worker
