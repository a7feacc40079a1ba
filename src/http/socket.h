#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "http/event_loop.h"
#include "http/tls.h"

struct ssl_st;

namespace tandem::http {

// A connection, plain or TLS. It never waits, and has no buffer of its own. With TLS, the
// process must ignore SIGPIPE.
class Socket {
 public:
  // Takes over `descriptor`. `tls` may be null, and must outlive the socket.
  Socket(EventLoop& loop, int descriptor, const TlsContext* tls, std::function<void()> on_ready);
  ~Socket();

  // Starts TLS on an outgoing connection, and requires a certificate for `host`.
  void start_tls(const TlsTrust& trust, const std::string& host);

  // Each returns how many bytes it moved, or nothing if the peer has gone. After 0, `on_ready` is
  // called when it is worth trying again.
  std::optional<size_t> read(std::span<char> buffer);
  std::optional<size_t> write(std::string_view bytes);

  // Returns why the peer has gone.
  [[nodiscard]] const std::string& fault() const { return fault_; }

  // Tells the peer that all has been sent. Later reads are good only for discarding.
  void finish_writing();

  // Makes the kernel drop unsent bytes when the socket closes.
  void abandon();

  // Tells whether a response could be written. With TLS, that needs a finished handshake.
  [[nodiscard]] bool established() const;

  // Tells whether the peer should have spoken TLS and did not. The connection is then in plain
  // text.
  [[nodiscard]] bool lacks_tls() const { return lacks_tls_; }

 private:
  std::optional<size_t> detect_tls();
  std::optional<size_t> plain_result(ssize_t result, bool reading);
  std::optional<size_t> tls_result(int result, bool& blocked);

  Watch watch_;
  const TlsContext* awaited_tls_;  // This is kept until the first byte arrives.
  ssl_st* session_ = nullptr;
  std::string fault_;
  bool lacks_tls_ = false;
  bool read_blocked_ = false;
  bool write_blocked_ = false;
};

}  // namespace tandem::http
