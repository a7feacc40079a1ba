#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rpc/status.h"

namespace tandem::rpc {

class Queue;

// The thread that carries the calls of any number of clients.
std::shared_ptr<Queue> make_client_queue();

// A call with one request and any number of responses. Destroying it cancels it. Any thread may
// use it.
class ClientCall {
 public:
  struct News {
    std::vector<std::string> messages;
    std::optional<Status> status;  // Comes once, and last.
  };

  virtual ~ClientCall() = default;

  // What has come since the last time. While too much waits, the server is held back.
  virtual News take() = 0;
};

// The way to one server. Any thread may use it, and its calls may outlive it.
class Client {
 public:
  struct Request {
    std::string method;
    Metadata metadata;  // Values that are not printable ASCII are left out.
    std::string message;
    std::optional<std::chrono::steady_clock::duration> patience;
  };

  // `authority` is HOST:PORT. With `trusted_pem`, it speaks TLS.
  Client(std::shared_ptr<Queue> queue, const std::string& authority,
         const std::optional<std::string>& trusted_pem);
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  // `wake` tells of news. It is called on another thread, and never after the call is destroyed. It
  // must be quick, and must not use the call.
  [[nodiscard]] std::unique_ptr<ClientCall> call(const Request& request,
                                                 std::function<void()> wake) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tandem::rpc
