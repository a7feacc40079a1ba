#pragma once

#include <functional>
#include <list>
#include <string>
#include <string_view>

#include "http/event_loop.h"

namespace tandem::http {

// Accepts TCP connections on every address of a host.
class Listener {
 public:
  // The callback takes ownership of a non-blocking descriptor.
  using Accept = std::function<void(int descriptor, std::string client_address)>;

  // Port 0 takes a free one. A host or port that cannot be had is an Error.
  Listener(EventLoop& loop, const std::string& host, int port, Accept accept,
           std::string_view port_flag = "--port");

  // While it is paused, new connections wait in the kernel.
  void pause() { paused_ = true; }
  void resume();

  // Returns "host:port", as in a URL.
  [[nodiscard]] std::string authority() const;
  [[nodiscard]] int port() const { return port_; }
  [[nodiscard]] bool loopback_only() const { return loopback_only_; }

 private:
  void accept_some();
  bool accept_one(Watch& socket);

  std::string host_;
  int port_;
  bool loopback_only_ = true;
  Accept accept_;
  std::list<Watch> sockets_;
  Timer retry_;
  bool paused_ = false;
  Clock::time_point next_warning_;
};

}  // namespace tandem::http
