#pragma once

#include <memory>
#include <optional>
#include <string>

#include "http/message.h"

namespace tandem::http {

// Reads one request from bytes as they arrive. Each call removes what it has used from the front of
// `input`, and expects the rest again. What is not HTTP, or is too long, is thrown as a
// StatusError.
class RequestParser {
 public:
  explicit RequestParser(size_t max_head_bytes);
  ~RequestParser();

  // Returns nothing until the head is whole.
  std::optional<Request> read_head(std::string& input);

  // Returns the next part of the body, without any chunk framing.
  std::string read_body(std::string& input);

  [[nodiscard]] bool done() const;

 private:
  class Grammar;

  size_t max_head_bytes_;
  size_t searched_ = 0;  // This much input has been searched for the head's end.
  std::unique_ptr<Grammar> grammar_;
};

}  // namespace tandem::http
