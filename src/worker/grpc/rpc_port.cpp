#include "worker/grpc/rpc_port.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace tandem::worker {
namespace {

constexpr int kMostConnections = 1024;  // Each connection carries any number of calls.

// Returns 0 if the descriptor is closed.
ino_t inode_of(int descriptor) {
  struct stat status{};
  return ::fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

rpc::ServerOptions server_options(const RpcOptions& options, const http::Limits& limits) {
  using std::chrono::ceil;
  using std::chrono::milliseconds;
  return {.certificate = options.certificate,
          .metadata_bytes = limits.header_bytes,
          .message_bytes = limits.body_bytes,
          .handshake_timeout = ceil<milliseconds>(limits.read_timeout),
          .idle_timeout = ceil<milliseconds>(limits.keep_alive_timeout)};
}

}  // namespace

RpcPort::RpcPort(http::EventLoop& loop, const RpcOptions& options, const http::ServerOptions& http,
                 rpc::Server::Accept accept)
    : most_connections_(most_connections(http.limits)),
      server_(server_options(options, http.limits), std::move(accept)),
      listener_(
          loop, http.host, options.port,
          [this](int descriptor, const std::string& /*from*/) { add(descriptor); }, "--grpc-port"),
      url_((http.tls ? "grpcs://" : "grpc://") + listener_.authority()) {}

int RpcPort::most_connections(const http::Limits& limits) {
  return std::min(limits.connections, kMostConnections);
}

void RpcPort::add(int descriptor) {
  if (has_capacity()) {
    connections_[descriptor] = inode_of(descriptor);
    server_.adopt(descriptor);
    return;
  }
  ::close(descriptor);
  if (const auto now = http::Clock::now(); now >= next_warning_) {
    next_warning_ = now + std::chrono::minutes(1);
    log::warn("the gRPC port has its limit of {} connections, and closes new ones. Share them.",
              most_connections_);
  }
}

// gRPC does not say when it closes a connection, so this checks the descriptors.
bool RpcPort::has_capacity() {
  if (connections_.size() >= most_connections_) {
    std::erase_if(connections_, [](const auto& one) { return inode_of(one.first) != one.second; });
  }
  return connections_.size() < most_connections_;
}

}  // namespace tandem::worker
