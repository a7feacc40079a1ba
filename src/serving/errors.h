#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "http/message.h"

namespace tandem::serving {

// A fault that a client can tell by its code, and by the field that has it.
class FieldError : public RequestError {
 public:
  FieldError(const std::string& message, std::string field, std::string code = "invalid_value")
      : RequestError(message), field_(std::move(field)), code_(std::move(code)) {}
  // This is empty for the whole body.
  [[nodiscard]] const std::string& field() const { return field_; }
  [[nodiscard]] const std::string& code() const { return code_; }

 private:
  std::string field_;
  std::string code_;
};

class NotFound : public FieldError {
 public:
  using FieldError::FieldError;
};

class UnknownModel : public NotFound {
 public:
  explicit UnknownModel(const std::string& message)
      : NotFound(message, "model", "model_not_found") {}
};

// Thrown when this server cannot finish a stream the way that it was begun.
class ResumeConflict : public RequestError {
 public:
  using RequestError::RequestError;
};

// Gives any failure its status and code. A RequestError is 400 (404 if it is NotFound, and 409 for
// a ResumeConflict), a BusyError is 429, and an unknown failure is 500.
http::StatusError to_status_error(const std::exception& error);

// Writes an error in the server's usual form, which is OpenAI's.
std::string error_json(const http::StatusError& error);

// Reads another server's error. A body that is not in the usual form becomes the message.
http::StatusError read_error(int status, std::string_view body);
// This one also reads when to retry.
http::StatusError read_error(int status, std::string_view body, const http::Headers& headers);
// Reads the error event of a stream, whose status has to be inferred from its body.
http::StatusError read_stream_error(std::string_view body);
// Returns the message of another server's error, shortened and escaped for a log line.
std::string message_in(std::string_view body);

}  // namespace tandem::serving
