#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "http/listener.h"
#include "http/server.h"
#include "rpc/server.h"

namespace tandem::worker {

struct RpcOptions {
  int port = 0;
  rpc::Certificate certificate;
};

// Accepts the connections of a gRPC server. gRPC's own listener has no limit on them, and closes
// for good when the process runs out of descriptors. It belongs to the loop's thread.
class RpcPort {
 public:
  // The host and limits are those of `http`.
  RpcPort(http::EventLoop& loop, const RpcOptions& options, const http::ServerOptions& http,
          rpc::Server::Accept accept);

  [[nodiscard]] static int most_connections(const http::Limits& limits);
  [[nodiscard]] const std::string& url() const { return url_; }

 private:
  void add(int descriptor);
  [[nodiscard]] bool has_capacity();

  size_t most_connections_;
  std::map<int, ino_t> connections_;  // The keys are descriptors, some of which may have closed.
  http::Clock::time_point next_warning_;
  rpc::Server server_;
  http::Listener listener_;
  std::string url_;
};

}  // namespace tandem::worker
