#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "http/connection.h"
#include "http/listener.h"

namespace tandem::http {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8000;
  std::optional<TlsContext> tls;
  Limits limits;
  int other_connections = 0;  // The process's other connections need descriptors too.
};

// Serves HTTP/1.1 and 1.0 for a Service, which must outlive it. It belongs to the loop's thread.
class Server {
 public:
  // Opens the port, and raises the process's soft limit on descriptors if the connections need it.
  Server(EventLoop& loop, const ServerOptions& options, Service& service);
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  [[nodiscard]] std::string url() const;
  [[nodiscard]] int port() const { return listener_.port(); }
  [[nodiscard]] bool loopback_only() const { return listener_.loopback_only(); }
  [[nodiscard]] int open_connections() const { return static_cast<int>(connections_.size()); }
  [[nodiscard]] uint64_t body_bytes() const { return *host_.body_bytes; }

 private:
  void add(int descriptor, std::string client_address);
  void remove(Connection& connection);

  Connection::Host host_;
  Listener listener_;
  std::unordered_map<Connection*, std::shared_ptr<Connection>> connections_;
  int surplus_ = 0;  // This many connections are beyond the limit.
};

}  // namespace tandem::http
