#include "http/form.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "http/message.h"

namespace tandem::http {
namespace {

constexpr size_t kLongestBoundary = 200;
constexpr size_t kLongestHead = 8192;
constexpr std::string_view kLineEnd = "\r\n";
constexpr size_t kNowhere = std::string_view::npos;

[[noreturn]] void refuse(std::string_view fault) {
  fail<RequestError>("The form {}. Send well-formed multipart/form-data, as 'curl -F' does.",
                     fault);
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

// Takes what precedes the next `separator` outside quotes off `text`.
std::string_view take_until(std::string_view& text, char separator) {
  bool quoted = false;
  size_t end = 0;
  for (; end < text.size() && (quoted || text[end] != separator); ++end) quoted ^= text[end] == '"';
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return trimmed(taken);
}

// Returns a parameter of a header such as: form-data; name="image". The result is empty if it has
// none of that name.
std::string_view parameter_of(std::string_view header, std::string_view name) {
  while (!header.empty()) {
    std::string_view value = take_until(header, ';');
    if (!equal_ignoring_case(take_until(value, '='), name)) continue;
    const bool quoted = value.size() >= 2 && value.front() == '"' && value.back() == '"';
    return quoted ? value.substr(1, value.size() - 2) : value;
  }
  return {};
}

// Searches in linear time, whatever the upload holds.
size_t find(std::string_view text, std::string_view wanted) {
  const void* found =
      text.empty() ? nullptr : ::memmem(text.data(), text.size(), wanted.data(), wanted.size());
  return found == nullptr ? kNowhere : static_cast<const char*>(found) - text.data();
}

// `text` follows a boundary, so its first line is the rest of that one.
FormPart read_part(std::string_view text) {
  const size_t head_end = text.substr(0, kLongestHead).find("\r\n\r\n");
  if (head_end == kNowhere)
    refuse(fmt::format("has a part whose headers do not end within {} bytes", kLongestHead));
  for (std::string_view head = text.substr(0, head_end); !head.empty();) {
    std::string_view line = head.substr(0, head.find(kLineEnd));
    head.remove_prefix(std::min(line.size() + kLineEnd.size(), head.size()));
    if (!equal_ignoring_case(take_until(line, ':'), "Content-Disposition")) continue;
    const std::string_view name = parameter_of(line, "name");
    if (!name.empty()) return {name, text.substr(head_end + 2 * kLineEnd.size())};
  }
  refuse("has a part without a name");
}

}  // namespace

bool is_form(std::string_view content_type) {
  return equal_ignoring_case(take_until(content_type, ';'), "multipart/form-data");
}

std::vector<FormPart> parse_form(std::string_view content_type, std::string_view body) {
  const std::string_view boundary = parameter_of(content_type, "boundary");
  if (boundary.empty() || boundary.size() > kLongestBoundary)
    refuse("has no usable boundary in its Content-Type");
  const std::string delimiter = fmt::format("\r\n--{}", boundary);
  const std::string_view opening = std::string_view(delimiter).substr(kLineEnd.size());
  const size_t start = find(body, opening);
  if (start == kNowhere) refuse("does not hold its boundary");
  body.remove_prefix(start + opening.size());

  std::vector<FormPart> parts;
  while (!body.starts_with("--")) {
    const size_t end = find(body, delimiter);
    if (end == kNowhere) refuse("is cut short");
    if (parts.size() == kMostFormParts)
      refuse(fmt::format("has more than {} parts", kMostFormParts));
    parts.push_back(read_part(body.substr(0, end)));
    body.remove_prefix(end + delimiter.size());
  }
  return parts;
}

}  // namespace tandem::http
