#include "http/event_splitter.h"

#include <algorithm>

namespace tandem::http {
namespace {

// Tells whether the line that ends at `newline` is blank.
bool ends_blank_line(std::string_view text, size_t newline) {
  text = text.substr(0, newline);
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text.empty() || text.ends_with('\n');
}

}  // namespace

void EventSplitter::feed(std::string_view bytes,
                         const std::function<void(std::string_view event)>& take) {
  constexpr size_t kMostIdleBytes = 1024;
  const size_t searched = pending_.size();
  const std::string_view text = pending_.append(bytes);
  size_t start = 0;
  for (size_t at = text.find('\n', searched); at != std::string_view::npos;
       at = text.find('\n', at + 1)) {
    if (!ends_blank_line(text, at)) continue;
    take(text.substr(start, at + 1 - start));
    start = at + 1;
  }
  pending_.erase(0, start);
  if (pending_.empty() && pending_.capacity() > kMostIdleBytes) pending_.shrink_to_fit();
}

std::vector<std::string_view> data_lines(std::string_view event) {
  constexpr std::string_view kField = "data:";
  std::vector<std::string_view> values;
  while (!event.empty()) {
    std::string_view line = event.substr(0, event.find_first_of("\r\n"));
    event.remove_prefix(std::min(line.size() + 1, event.size()));
    if (!line.starts_with(kField)) continue;
    line.remove_prefix(kField.size());
    values.push_back(line.substr(line.starts_with(' ') ? 1 : 0));
  }
  return values;
}

}  // namespace tandem::http
