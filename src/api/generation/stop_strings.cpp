#include "api/generation/stop_strings.h"

#include <algorithm>
#include <utility>

namespace tandem::api {

StopString::StopString(std::string_view text) : text_(text), borders_(text.size() + 1) {
  for (size_t length = 2; length <= text.size(); ++length) {
    borders_[length] = advance(borders_[length - 1], text[length - 1]);
  }
}

size_t StopString::advance(size_t matched, char byte) const {
  while (matched == text_.size() || (matched > 0 && text_[matched] != byte)) {
    matched = borders_[matched];
  }
  return text_[matched] == byte ? matched + 1 : 0;
}

std::string StopFilter::push(std::string_view text, bool armed) {
  if (stopped()) return {};
  for (const char byte : text) {
    held_ += byte;
    std::string_view found;
    for (size_t i = 0; i < stops_.size(); ++i) {
      matched_[i] = stops_[i].advance(matched_[i], byte);
      if (matched_[i] == stops_[i].size() && matched_[i] > found.size()) found = stops_[i].text();
    }
    if (!found.empty() && armed) {
      met_ = found;
      if (!keep_stop_) held_.resize(held_.size() - found.size());
      return finish();
    }
  }
  const size_t in_doubt = matched_.empty() ? 0 : std::ranges::max(matched_);
  std::string released = held_.substr(0, held_.size() - in_doubt);
  held_.erase(0, released.size());
  return released;
}

std::string StopFilter::finish() { return std::exchange(held_, {}); }

}  // namespace tandem::api
