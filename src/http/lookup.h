#pragma once

#include <sys/socket.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "http/event_loop.h"

namespace tandem::http {

struct Address {
  sockaddr_storage storage;
  socklen_t size;
};

// Finds a host's addresses on a thread of its own, and calls back on the loop. Destroying it
// cancels the callback, and does not wait for the name server.
class Lookup {
 public:
  struct Result {
    std::vector<Address> addresses;
    std::string fault;  // This says why there are no addresses.
  };

  Lookup(EventLoop& loop, const std::string& host, int port, std::function<void(Result)> done);
  ~Lookup();
  Lookup(const Lookup&) = delete;
  Lookup& operator=(const Lookup&) = delete;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tandem::http
