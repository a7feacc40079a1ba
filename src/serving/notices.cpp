#include "serving/notices.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "serving/warnings.h"

namespace tandem::serving {
namespace {

constexpr size_t kMostNoticeBytes = 240;
constexpr size_t kLineFramingBytes = Notices::kHeader.size() + 4;

constexpr std::string_view kRestStart = "and ";

thread_local Notices* current_notices = nullptr;

}  // namespace

void Notices::add(std::string_view notice) {
  std::string line(notice.substr(0, kMostNoticeBytes));
  std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(lines_, line) > 0) return;
  if (size_t more = 0;
      line.starts_with(kRestStart) &&
      std::from_chars(line.data() + kRestStart.size(), line.data() + line.size(), more).ec ==
          std::errc()) {
    left_out_ += more;
    return;
  }
  if (bytes_ + kLineFramingBytes + line.size() > kMostBytes) {
    ++left_out_;
    return;
  }
  bytes_ += kLineFramingBytes + line.size();
  lines_.push_back(std::move(line));
}

std::vector<std::string> Notices::lines() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> lines = lines_;
  if (left_out_ > 0) lines.push_back(fmt::format("{}{} more", kRestStart, left_out_));
  return lines;
}

void Notices::add_to(http::Headers& headers) const {
  for (std::string& line : lines()) headers.emplace_back(kHeader, std::move(line));
}

Notices::Scope::Scope(Notices& notices) : outer_(std::exchange(current_notices, &notices)) {}
Notices::Scope::~Scope() { current_notices = outer_; }

void report_ignored(const std::string& notice) {
  if (current_notices != nullptr) current_notices->add(notice);
  warn_rarely("ignored in a request: " + notice);
}

}  // namespace tandem::serving
