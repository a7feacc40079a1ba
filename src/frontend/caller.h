#pragma once

#include <functional>

#include "api/chat_stream.h"
#include "frontend/outlet.h"
#include "frontend/request_log.h"

namespace tandem::frontend {

// Whoever wants a model's route served: a client, or another dialect on a client's behalf.
class Caller : public Outlet {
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

}  // namespace tandem::frontend
