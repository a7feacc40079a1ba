#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::http {

// Splits a stream of server-sent events into whole events, however its bytes arrive.
class EventSplitter {
 public:
  // Calls `take` with each event that `bytes` complete, including the blank line that ends it.
  // After `take` has thrown, the splitter must be replaced.
  void feed(std::string_view bytes, const std::function<void(std::string_view event)>& take);
  // Returns the size of the event that is still incomplete.
  [[nodiscard]] size_t pending_bytes() const { return pending_.size(); }

 private:
  std::string pending_;
};

// Returns the values of an event's "data" lines.
std::vector<std::string_view> data_lines(std::string_view event);

}  // namespace tandem::http
