#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace tandem::http {

using Headers = std::vector<std::pair<std::string, std::string>>;

// Returns the first header with this name, in any case. The result is empty if there is none.
std::string_view find_header(const Headers& headers, std::string_view name);

// A request's head, which is all that comes before its body.
struct Request {
  std::string method;
  std::string path;  // The path is as it was sent, but without host or query.
  std::string query;
  Headers headers;
  std::optional<uint64_t> content_length;
  bool http11 = true;
  bool keep_alive = false;

  [[nodiscard]] std::string_view header(std::string_view name) const {
    return find_header(headers, name);
  }
  // Returns a decoded parameter of the query. The result is empty if there is none.
  [[nodiscard]] std::string parameter(std::string_view name) const;
};

// The head of a response from another server.
struct Response {
  int status = 0;
  Headers headers;
  bool ends_at_close = false;  // If this is set, a whole body looks the same as a broken one.
};

// A request's body, which counts towards a total for as long as it exists.
class Body {
 public:
  using Total = std::shared_ptr<std::atomic<uint64_t>>;

  Body(Total total, size_t expected_bytes) : total_(std::move(total)) {
    text_.reserve(expected_bytes);
  }
  ~Body() { *total_ -= text_.size(); }
  // Makes a body that the server wrote itself, and that counts towards no total.
  explicit Body(std::string text)
      : total_(std::make_shared<std::atomic<uint64_t>>(text.size())), text_(std::move(text)) {}
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;

  void append(std::string_view bytes) {
    text_ += bytes;
    *total_ += bytes.size();
  }
  [[nodiscard]] std::string_view text() const { return text_; }

 private:
  Total total_;
  std::string text_;
};

// A failure with the HTTP status and the error code that its client is given.
class StatusError : public Error {
 public:
  StatusError(int http_status, std::string_view error_code, const std::string& message,
              int retry = 0)
      : Error(message), status(http_status), code(error_code), retry_seconds(retry) {}

  int status;
  std::string code;   // This is a word such as "body_too_large". It is logged, unlike the message.
  int retry_seconds;  // This is 0 if trying again would not help.
  std::string field;  // This names the request's field that is at fault, if there is one.
};

bool equal_ignoring_case(std::string_view a, std::string_view b);

// Tells whether the text has only printable ASCII, and no space.
bool is_visible_ascii(std::string_view text);

// A % without two hexadecimal digits stands for itself.
std::string percent_decoded(std::string_view text);

// Adds `headers`, and the blank line that ends them.
void append_headers(const Headers& headers, std::string& head);

// Returns the status line, the date and `headers`, with the blank line that ends them.
std::string response_head(int status, const Headers& headers);

}  // namespace tandem::http
