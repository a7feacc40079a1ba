#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "http/event_splitter.h"

namespace tandem::gateway {

// Records a stream as it passes through, so that another worker can resume it. Only whole events
// pass. If the worker gave a ticket, an event passes only once another worker could continue after
// it.
class ResumeLog {
 public:
  static constexpr size_t kMostEventBytes = size_t{256} << 20;

  // Drops what the last attempt left unfinished. If `ask_for_ticket`, it returns the member to add
  // to the request's body. That must be true once the stream has begun.
  std::string begin_attempt(bool ask_for_ticket);

  // Adds to `out` what the client may have now. A worker that fails or breaks the protocol is an
  // Error. `see` gets each event as the worker sent it.
  void pass(std::string_view bytes, std::string& out,
            const std::function<void(std::string_view)>& see);

  [[nodiscard]] int64_t events() const { return events_; }  // The client has been given this many.
  // Without marks, each event is taken for one token.
  [[nodiscard]] int64_t tokens() const {
    return ticket_.empty() ? events_ - (has_end_mark_ ? 1 : 0) : tokens_;
  }
  [[nodiscard]] bool can_go_on() const { return events_ == 0 || !ticket_.empty(); }
  [[nodiscard]] bool has_end_mark() const { return has_end_mark_; }
  // Tells whether the worker could have meant to end here.
  [[nodiscard]] bool may_end() const {
    return has_end_mark_ || (ticket_.empty() && splitter_.pending_bytes() == 0);
  }

 private:
  struct Answer {
    int64_t events = 0;
    std::vector<TokenId> tokens;
  };

  void pass_event(std::string_view event, std::string& out);
  void pass_ticketed(std::string_view event, std::string& out);
  void record(std::string_view mark);

  std::string ticket_;
  std::vector<Answer> answers_;
  int64_t events_ = 0;
  int64_t tokens_ = 0;
  bool has_end_mark_ = false;

  bool awaits_ticket_ = false;
  http::EventSplitter splitter_;
  std::string closing_;  // The usage event is held here until the end mark.
};

}  // namespace tandem::gateway
