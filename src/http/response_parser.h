#pragma once

#include <memory>
#include <optional>
#include <string>

#include "http/message.h"

namespace tandem::http {

// Reads the response to anything but HEAD, in the way that RequestParser reads a request. Input
// that is not HTTP is thrown as an Error.
class ResponseParser {
 public:
  ResponseParser();
  ~ResponseParser();

  // Returns nothing until the head is whole. Interim responses are skipped.
  std::optional<Response> read_head(std::string& input);
  std::string read_body(std::string& input);

  [[nodiscard]] bool done() const;
  [[nodiscard]] bool keep_alive() const;

 private:
  class Grammar;
  std::unique_ptr<Grammar> grammar_;
};

}  // namespace tandem::http
