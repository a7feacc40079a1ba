#include "http/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace tandem::http {
namespace {

constexpr int kAcceptsPerTurn = 32;
constexpr Clock::duration kRetryDelay = std::chrono::milliseconds(200);

std::string numeric_host(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> text{};
  ::getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

bool is_loopback(const std::string& numeric) {
  return numeric == "::1" || numeric.starts_with("127.") || numeric.starts_with("::ffff:127.");
}

in_port_t& port_of(sockaddr* address) {
  return address->sa_family == AF_INET6 ? reinterpret_cast<sockaddr_in6*>(address)->sin6_port
                                        : reinterpret_cast<sockaddr_in*>(address)->sin_port;
}

// Returns the descriptor and fills in the address's port, or returns -1 and sets errno.
int listen_on(addrinfo& address) {
  const int descriptor = ::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return -1;
  const int on = 1;
  const int off = 0;
  ::setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (address.ai_family == AF_INET6) {
    ::setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  }
  if (::bind(descriptor, address.ai_addr, address.ai_addrlen) == 0 &&
      ::listen(descriptor, SOMAXCONN) == 0 &&
      ::getsockname(descriptor, address.ai_addr, &address.ai_addrlen) == 0) {
    return descriptor;
  }
  const int error = errno;
  ::close(descriptor);
  errno = error;
  return -1;
}

}  // namespace

Listener::Listener(EventLoop& loop, const std::string& host, int port, Accept accept,
                   std::string_view port_flag)
    : host_(host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host),
      port_(port),
      accept_(std::move(accept)),
      retry_(loop, [this] { accept_some(); }) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host_.c_str(), nullptr, &hints, &found); error != 0) {
    fail("cannot listen on '{}': {}. --host takes a name or address of this machine, with no port.",
         printable(host), ::gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(found, ::freeaddrinfo);

  int absent = 0;
  std::set<std::string> seen;
  for (addrinfo* address = found; address != nullptr; address = address->ai_next) {
    const std::string numeric = numeric_host(address->ai_addr, address->ai_addrlen);
    if (!seen.insert(numeric).second) continue;
    port_of(address->ai_addr) = htons(port_);
    const int descriptor = listen_on(*address);
    if (descriptor < 0) {
      const int error = errno;
      if (error != EAFNOSUPPORT && error != EADDRNOTAVAIL) {
        fail("cannot listen on {}: {}. Choose another {}.", authority(), errno_text(error),
             port_flag);
      }
      absent = error;  // "localhost" names ::1 even where IPv6 is off.
      continue;
    }
    port_ = ntohs(port_of(address->ai_addr));
    loopback_only_ = loopback_only_ && is_loopback(numeric);
    sockets_.emplace_back(loop, descriptor, [this] { accept_some(); }).await_readable();
  }
  if (sockets_.empty()) {
    fail("cannot listen on {}: {}. --host takes a name or address of this machine.", authority(),
         errno_text(absent));
  }
}

void Listener::resume() {
  if (!std::exchange(paused_, false)) return;
  for (Watch& socket : sockets_) socket.await_readable();
}

std::string Listener::authority() const {
  if (host_.find(':') == std::string::npos) return fmt::format("{}:{}", host_, port_);
  return fmt::format("[{}]:{}", host_, port_);
}

void Listener::accept_some() {
  for (Watch& socket : sockets_) {
    for (int count = 0; count < kAcceptsPerTurn && !paused_; ++count) {
      if (!accept_one(socket)) break;
    }
    if (!paused_ && !retry_.is_set()) socket.await_readable();
  }
}

bool Listener::accept_one(Watch& socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  const int descriptor =
      ::accept4(socket.descriptor(), address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (descriptor >= 0) {
    accept_(descriptor, numeric_host(address, size));
    return true;
  }
  const int error = errno;
  if (error == EAGAIN) return false;
  if (error == ECONNABORTED || error == EINTR) return true;
  // The connection is still waiting, so watching the socket again would spin.
  retry_.set(kRetryDelay);
  if (Clock::now() >= next_warning_) {
    next_warning_ = Clock::now() + std::chrono::minutes(1);
    log::warn("cannot accept connections: {}. They wait until others close; see 'ulimit -n'.",
              errno_text(error));
  }
  return false;
}

}  // namespace tandem::http
