#include "http/lookup.h"

#include <netdb.h>

#include <cstring>
#include <mutex>
#include <thread>

namespace tandem::http {
namespace {

Lookup::Result resolve(const std::string& host, int port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    return {{}, ::gai_strerror(error)};
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(found, ::freeaddrinfo);
  Lookup::Result result;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    Address& address = result.addresses.emplace_back(Address{{}, each->ai_addrlen});
    std::memcpy(&address.storage, each->ai_addr, each->ai_addrlen);
  }
  return result;
}

}  // namespace

struct Lookup::State {
  std::mutex mutex;
  EventLoop* loop = nullptr;  // This is null once the lookup is cancelled.
  std::function<void(Result)> done;
};

Lookup::Lookup(EventLoop& loop, const std::string& host, int port, std::function<void(Result)> done)
    : state_(std::make_shared<State>()) {
  state_->loop = &loop;
  state_->done = std::move(done);
  std::thread([state = state_, host, port] {
    Result result = resolve(host, port);
    const std::lock_guard lock(state->mutex);
    if (state->loop == nullptr) return;
    state->loop->post([state, result = std::move(result)] {
      if (state->loop != nullptr) state->done(result);
    });
  }).detach();
}

Lookup::~Lookup() {
  const std::lock_guard lock(state_->mutex);
  state_->loop = nullptr;
}

}  // namespace tandem::http
