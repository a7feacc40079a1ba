#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "rpc/status.h"

namespace tandem::rpc {

// A call with one request and any number of responses. Any thread may use it, also after its
// server has gone. Destroying it cancels the call unless it has ended.
class ServerCall {
 public:
  struct Head {
    std::string method;  // This has the form "/package.Service/Method".
    Metadata metadata;
    std::string client_address;
  };
  enum class Ending : uint8_t { sent, cancelled };

  virtual ~ServerCall() = default;

  [[nodiscard]] virtual const Head& head() const = 0;

  // `changed` is called on another thread when the request has come, the output has drained or the
  // call has ended. It must be quick, and must not use the call.
  virtual void watch(std::function<void()> changed) = 0;

  virtual void begin_reading() = 0;
  [[nodiscard]] virtual std::optional<std::string> take_request() = 0;

  virtual void write(std::string message) = 0;
  virtual void finish(Status status) = 0;

  [[nodiscard]] virtual bool congested() const = 0;
  [[nodiscard]] virtual uint64_t messages_sent() const = 0;
  [[nodiscard]] virtual std::optional<Ending> ending() const = 0;
};

struct Certificate {
  std::string chain_pem;  // This is empty without TLS.
  std::string key_pem;
};

struct ServerOptions {
  Certificate certificate;
  uint64_t metadata_bytes = 0;
  uint64_t message_bytes = 0;
  std::chrono::milliseconds handshake_timeout{};
  std::chrono::milliseconds idle_timeout{};  // This applies to a connection with no call.
};

// Serves any gRPC service, with messages as plain bytes.
class Server {
 public:
  // The callback runs on another thread. It must be quick, and must neither use nor destroy the
  // call there.
  using Accept = std::function<void(std::shared_ptr<ServerCall>)>;

  Server(const ServerOptions& options, Accept accept);
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // Takes over a connection's non-blocking descriptor.
  void adopt(int descriptor);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tandem::rpc
