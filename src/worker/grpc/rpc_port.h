#pragma once

#include <sys/types.h>

#include <list>
#include <map>
#include <string>

#include "http/listener.h"
#include "http/server.h"
#include "rpc/server.h"

namespace tandem::worker {

struct RpcOptions {
  int port = 0;
};

// Accepts the connections of a gRPC server. gRPC's own listener has no limit on them, and closes
// for good when the process runs out of descriptors. It belongs to the loop's thread.
class RpcPort {
 public:
  // The host, the limits and the certificate are those of `http`.
  RpcPort(http::EventLoop& loop, const RpcOptions& options, const http::ServerOptions& http,
          rpc::Server::Accept accept);

  [[nodiscard]] static int most_connections(const http::Limits& limits);
  [[nodiscard]] const std::string& url() const { return url_; }

 private:
  // A gRPC server cannot change its certificate, so each certificate has a server.
  struct Backend {
    Backend(const http::ServerOptions& http, const rpc::Server::Accept& accept);

    std::string certificate_pem;
    rpc::Server server;
    std::map<int, ino_t> connections;  // The keys are descriptors, some of which may have closed.
  };

  void add(int descriptor);
  [[nodiscard]] bool has_capacity();

  http::ServerOptions http_;
  rpc::Server::Accept accept_;
  size_t most_connections_;
  http::Clock::time_point next_warning_;
  std::list<Backend> backends_;  // The last one gets new connections.
  http::Listener listener_;
  std::string url_;
};

}  // namespace tandem::worker
