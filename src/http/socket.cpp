#include "http/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/error.h"

namespace tandem::http {
namespace {

constexpr const char* kClosed = "it was closed";
constexpr char kTlsHandshake = 0x16;
constexpr size_t kMostPerTlsWrite = size_t{1} << 20;

// Without a limit, the kernel would buffer megabytes for a client that reads nothing.
constexpr int kMostUnsentBytes = 64 << 10;

}  // namespace

Socket::Socket(EventLoop& loop, int descriptor, const TlsContext* tls,
               std::function<void()> on_ready)
    : watch_(loop, descriptor,
             [this, on_ready = std::move(on_ready)] {
               read_blocked_ = write_blocked_ = false;
               on_ready();
             }),
      awaited_tls_(tls) {
  const int on = 1;
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kMostUnsentBytes,
               sizeof kMostUnsentBytes);
}

Socket::~Socket() { SSL_free(session_); }

void Socket::start_tls(const TlsTrust& trust, const std::string& host) {
  session_ = SSL_new(trust.get());
  if (session_ == nullptr || SSL_set_fd(session_, watch_.descriptor()) != 1) {
    fail("cannot start TLS: {}", take_tls_error());
  }
  const bool is_address =
      X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session_), host.c_str()) == 1;
  if (!is_address && (SSL_set1_host(session_, host.c_str()) != 1 ||
                      SSL_set_tlsext_host_name(session_, host.c_str()) != 1)) {
    fail("cannot start TLS: {}", take_tls_error());
  }
  SSL_set_connect_state(session_);
}

std::optional<size_t> Socket::read(std::span<char> buffer) {
  if (read_blocked_) return 0;
  if (awaited_tls_ != nullptr) {
    if (const auto peeked = detect_tls(); peeked != 1) return peeked;
  }
  if (session_ == nullptr) {
    return plain_result(::recv(watch_.descriptor(), buffer.data(), buffer.size(), 0), true);
  }
  ERR_clear_error();
  return tls_result(SSL_read(session_, buffer.data(), static_cast<int>(buffer.size())),
                    read_blocked_);
}

std::optional<size_t> Socket::write(std::string_view bytes) {
  if (write_blocked_) return 0;
  if (session_ == nullptr) {
    return plain_result(::send(watch_.descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL),
                        false);
  }
  ERR_clear_error();
  const int size = static_cast<int>(std::min(bytes.size(), kMostPerTlsWrite));
  return tls_result(SSL_write(session_, bytes.data(), size), write_blocked_);
}

void Socket::finish_writing() {
  if (session_ != nullptr) {
    SSL_shutdown(session_);
    SSL_free(std::exchange(session_, nullptr));
  }
  ::shutdown(watch_.descriptor(), SHUT_WR);
}

void Socket::abandon() {
  const linger none{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(watch_.descriptor(), SOL_SOCKET, SO_LINGER, &none, sizeof none);
}

bool Socket::established() const {
  return awaited_tls_ == nullptr && (session_ == nullptr || SSL_is_init_finished(session_) == 1);
}

std::optional<size_t> Socket::detect_tls() {
  char first = 0;
  const auto peeked = plain_result(::recv(watch_.descriptor(), &first, 1, MSG_PEEK), true);
  if (peeked != 1) return peeked;
  const TlsContext* tls = std::exchange(awaited_tls_, nullptr);
  lacks_tls_ = first != kTlsHandshake;
  if (lacks_tls_) return peeked;
  session_ = SSL_new(tls->get());
  if (session_ == nullptr || SSL_set_fd(session_, watch_.descriptor()) != 1) return std::nullopt;
  SSL_set_accept_state(session_);
  return peeked;
}

std::optional<size_t> Socket::plain_result(ssize_t result, bool reading) {
  if (result > 0) return result;
  if (result == 0 || (errno != EAGAIN && errno != EINTR)) {
    fault_ = result == 0 ? kClosed : errno_text(errno);
    return std::nullopt;
  }
  if (reading) {
    read_blocked_ = true;
    watch_.await_readable();
  } else {
    write_blocked_ = true;
    watch_.await_writable();
  }
  return 0;
}

std::optional<size_t> Socket::tls_result(int result, bool& blocked) {
  if (result > 0) return result;
  const int need = SSL_get_error(session_, result);
  if (need == SSL_ERROR_WANT_READ) {
    watch_.await_readable();
  } else if (need == SSL_ERROR_WANT_WRITE) {
    watch_.await_writable();
  } else {
    const long verdict = SSL_get_verify_result(session_);
    fault_ = verdict != X509_V_OK        ? X509_verify_cert_error_string(verdict)
             : need == SSL_ERROR_SSL     ? take_tls_error()
             : need == SSL_ERROR_SYSCALL ? errno_text(errno)
                                         : kClosed;
    return std::nullopt;
  }
  blocked = true;
  return 0;
}

}  // namespace tandem::http
