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

rpc::ServerOptions server_options(const http::ServerOptions& http) {
  using std::chrono::ceil;
  using std::chrono::milliseconds;
  const http::Limits& limits = http.limits;
  const http::TlsContext::Files files = http.tls ? http.tls->files() : http::TlsContext::Files();
  return {.certificate = {files.certificate_pem, files.key_pem},
          .metadata_bytes = limits.header_bytes,
          .message_bytes = limits.body_bytes,
          .handshake_timeout = ceil<milliseconds>(limits.read_timeout),
          .idle_timeout = ceil<milliseconds>(limits.keep_alive_timeout)};
}

}  // namespace

RpcPort::Backend::Backend(const http::ServerOptions& http, const rpc::Server::Accept& accept)
    : certificate_pem(http.tls ? http.tls->files().certificate_pem : ""),
      server(server_options(http), accept) {}

RpcPort::RpcPort(http::EventLoop& loop, const RpcOptions& options, const http::ServerOptions& http,
                 rpc::Server::Accept accept)
    : http_(http),
      accept_(std::move(accept)),
      most_connections_(most_connections(http.limits)),
      listener_(
          loop, http.host, options.port,
          [this](int descriptor, const std::string& /*from*/) { add(descriptor); }, "--grpc-port"),
      url_((http.tls ? "grpcs://" : "grpc://") + listener_.authority()) {
  backends_.emplace_back(http_, accept_);
}

int RpcPort::most_connections(const http::Limits& limits) {
  return std::min(limits.connections, kMostConnections);
}

void RpcPort::add(int descriptor) {
  if (has_capacity()) {
    if (http_.tls && http_.tls->files().certificate_pem != backends_.back().certificate_pem)
      backends_.emplace_back(http_, accept_);
    backends_.back().connections[descriptor] = inode_of(descriptor);
    backends_.back().server.adopt(descriptor);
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
  if (backends_.size() == 1 && backends_.back().connections.size() < most_connections_) return true;
  size_t open = 0;
  for (Backend& backend : backends_) {
    std::erase_if(backend.connections,
                  [](const auto& one) { return inode_of(one.first) != one.second; });
    open += backend.connections.size();
  }
  backends_.remove_if([last = &backends_.back()](const Backend& backend) {
    return &backend != last && backend.connections.empty();
  });
  return open < most_connections_;
}

}  // namespace tandem::worker
