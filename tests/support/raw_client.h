#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tandem::testing {

// Sends some bytes to a loopback port, and reads only when it is asked to.
class RawClient {
 public:
  RawClient(int port, std::string_view bytes) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval against_a_hang{.tv_sec = 60, .tv_usec = 0};
    const int buffer_bytes = 64 << 10;
    ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &against_a_hang, sizeof against_a_hang);
    ::setsockopt(socket_, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof buffer_bytes);
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (::connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
      fail("cannot connect: {}", errno_text(errno));
    }
    send(bytes);
  }
  ~RawClient() { ::close(socket_); }
  RawClient(const RawClient&) = delete;
  RawClient& operator=(const RawClient&) = delete;

  void send(std::string_view bytes) const {
    if (::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes)) {
      fail("cannot send: {}", errno_text(errno));
    }
  }

  // What follows the last call's result, up to the end of `marker`.
  std::string read_through(std::string_view marker) {
    size_t from = 0;
    size_t found = 0;
    while ((found = unread_.find(marker, from)) == std::string::npos) {
      from = unread_.size() - std::min(unread_.size(), marker.size());
      if (!receive()) fail("closed before '{}', after '{}'", marker, printable(unread_, 1000));
    }
    const std::string result = unread_.substr(0, found + marker.size());
    unread_.erase(0, result.size());
    return result;
  }

  std::string read_to_close() {
    while (receive()) {
    }
    return std::move(unread_);
  }

 private:
  bool receive() {
    std::array<char, 16 << 10> buffer;
    const ssize_t count = ::recv(socket_, buffer.data(), buffer.size(), 0);
    if (count < 0) fail("cannot receive: {}", errno_text(errno));
    unread_.append(buffer.data(), count);
    return count > 0;
  }

  int socket_;
  std::string unread_;
};

}  // namespace tandem::testing
