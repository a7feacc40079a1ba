#pragma once

#include <memory>
#include <optional>
#include <string>

#include "http/message.h"

namespace tandem::http {

// As RequestParser, for the response to anything but HEAD. What is not HTTP is thrown as an Error.
class ResponseParser {
 public:
  ResponseParser();
  ~ResponseParser();

  // Empty until the head is whole. Interim responses are passed over.
  std::optional<Response> read_head(std::string& input);
  std::string read_body(std::string& input);

  [[nodiscard]] bool done() const;
  [[nodiscard]] bool keep_alive() const;

 private:
  class Grammar;
  std::unique_ptr<Grammar> grammar_;
};

}  // namespace tandem::http
