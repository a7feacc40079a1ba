#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "http/limits.h"
#include "http/request_parser.h"
#include "http/service.h"
#include "http/socket.h"

namespace tandem::http {

// Serves one client's requests in turn. It reads in every phase, so that it learns of a hang-up at
// once.
class Connection final : public Exchange, public std::enable_shared_from_this<Connection> {
 public:
  // The host has what a server's connections share.
  struct Host {
    EventLoop& loop;
    Service& service;
    Limits limits;
    std::optional<TlsContext> tls;
    Body::Total body_bytes;
    std::function<void(Connection&)> on_closed;
  };

  // A `surplus` connection is beyond the limit, and gets a short time to be told so.
  Connection(Host& host, int descriptor, std::string client_address, bool surplus);

  void start();
  void close(Ending ending);
  [[nodiscard]] bool surplus() const { return surplus_; }

  [[nodiscard]] const Request& request() const override { return request_; }
  [[nodiscard]] std::string_view client_address() const override { return client_address_; }
  void respond(int status, Headers headers, std::string_view body) override;
  void start_stream(int status, Headers headers) override;
  void write(std::string_view bytes) override;
  void end_stream() override;
  [[nodiscard]] bool congested() const override { return !output_.empty(); }
  void close_afterwards() override { keep_alive_ = false; }

 private:
  enum class Phase : uint8_t {
    idle,
    head,
    body,
    working,
    streaming,
    finishing,  // The whole response is in `output_`.
    lingering,  // Closing with input unread would reset the connection, and lose the response.
    closed,
  };

  void schedule();
  void pump();

  // Each returns whether it made progress.
  bool send();
  bool parse();
  bool receive();
  bool parse_head();
  bool parse_body();

  void check_body_limits(uint64_t held, uint64_t more) const;
  [[nodiscard]] StatusError too_many_connections() const;
  void refuse(const StatusError& refusal);
  void write_head(int status, Headers headers);
  void finish();
  void on_read_timeout();
  [[nodiscard]] Clock::duration read_timeout() const;

  Host& host_;
  Socket socket_;
  Timer read_timer_;
  Timer write_timer_;
  std::string client_address_;
  bool surplus_;

  Phase phase_ = Phase::idle;
  bool pumping_ = false;
  bool scheduled_ = false;
  bool keep_alive_ = false;
  Clock::time_point linger_end_;
  std::string input_;
  std::string output_;
  size_t sent_ = 0;  // This much of `output_` has been sent.

  std::optional<RequestParser> parser_;
  Request request_;
  std::shared_ptr<Body> body_;
  std::shared_ptr<Responder> responder_;
};

}  // namespace tandem::http
