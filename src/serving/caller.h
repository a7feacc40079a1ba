#pragma once

#include <functional>

#include "api/chat/chat_stream.h"
#include "serving/request_log.h"
#include "serving/response_sink.h"

namespace tandem::serving {

// Whoever wants a model's route served: a client, or another dialect on a client's behalf.
class Caller : public ResponseSink {
 public:
  [[nodiscard]] virtual const http::Request& request() const = 0;
  [[nodiscard]] virtual RequestRecord& record() = 0;
  [[nodiscard]] virtual std::string_view route() const = 0;

  void respond(int status, std::string_view content_type, std::string_view body) final {
    respond(status, content_type, body, {});
  }
  virtual void respond(int status, std::string_view content_type, std::string_view body,
                       http::Headers headers) = 0;
};

// Responds, or gives the caller a task that will. What it throws becomes the response.
using Dispatch = std::function<void(Caller& caller, BodyPtr body)>;

// Any failure as a status, a body in OpenAI's form, and seconds after which to try again.
api::RelayedError as_relayed(const std::exception& error);

}  // namespace tandem::serving
