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

// Starts the thread that carries the calls of any number of clients.
std::shared_ptr<Queue> make_client_queue();

// A call with one request and any number of responses. Destroying it cancels it. Any thread may
// use it.
class ClientCall {
 public:
  struct Received {
    std::vector<std::string> messages;
    std::optional<Status> status;  // The status comes once, after the last message.
  };

  virtual ~ClientCall() = default;

  // Returns what has arrived since the last call. While too much is untaken, the server is held
  // back.
  virtual Received take() = 0;
};

// A client makes calls to one server. Any thread may use it, and its calls may outlive it.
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

  // `wake` says that there is something to take. It is called on another thread, and never after
  // the call is destroyed. It must be quick, and must not use the call.
  [[nodiscard]] std::unique_ptr<ClientCall> call(const Request& request,
                                                 std::function<void()> wake) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tandem::rpc
