#pragma once

#include <memory>
#include <string_view>

#include "http/message.h"

// These are the interfaces between the transport and the application. Every call is on the loop's
// thread.
namespace tandem::http {

// The transport's side of one request, valid until Responder::on_end returns. It takes one
// response, whole or streamed. No call waits, or calls the Responder back before it returns.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // The request is blank if it was refused before its head could be read.
  [[nodiscard]] virtual const Request& request() const = 0;
  [[nodiscard]] virtual std::string_view client_address() const = 0;

  virtual void respond(int status, Headers headers, std::string_view body) = 0;

  virtual void start_stream(int status, Headers headers) = 0;
  virtual void write(std::string_view bytes) = 0;
  virtual void end_stream() = 0;

  // Tells whether earlier output is unsent. If so, Responder::on_drained will follow.
  [[nodiscard]] virtual bool congested() const = 0;

  // Makes the connection close after this response.
  virtual void close_afterwards() = 0;
};

enum class Ending : uint8_t {
  sent,
  disconnected,  // The client went away, or closed its sending side.
  stalled,       // The client stopped reading.
  aborted,       // We closed the connection.
};

// The application's side of one request. The transport releases it after on_end.
class Responder {
 public:
  virtual ~Responder() = default;

  // A response from within this call spares reading the body, and gets past the connection limit.
  virtual void on_head() = 0;

  // This follows on_head if there has been no response, even for an empty body.
  virtual void on_body(std::shared_ptr<const Body> body) = 0;

  // This replaces on_body, and perhaps on_head. It must respond before it returns.
  virtual void on_refusal(const StatusError& refusal) = 0;

  virtual void on_drained() = 0;
  virtual void on_end(Ending ending) = 0;
};

class Service {
 public:
  virtual ~Service() = default;
  virtual std::shared_ptr<Responder> accept(Exchange& exchange) = 0;
};

}  // namespace tandem::http
