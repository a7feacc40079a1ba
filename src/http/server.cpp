#include "http/server.h"

#include <sys/resource.h>

#include <algorithm>

#include "base/log.h"

namespace tandem::http {
namespace {

constexpr int kMostSurplus = 64;
constexpr int kOtherDescriptors = 64;  // The model, the disk cache and the loop need these.

// Returns as many of the `wanted` connections as the hard limit on descriptors allows.
int reserve_descriptors(int wanted, int descriptors_each, int other_connections) {
  constexpr int kReserved = kMostSurplus + kOtherDescriptors;
  const rlim_t own = static_cast<rlim_t>(wanted) * descriptors_each + kReserved;
  const rlim_t needed = own + other_connections;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed) return wanted;
  const rlimit raised{.rlim_cur = std::min(needed, limit.rlim_max), .rlim_max = limit.rlim_max};
  if (::setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  if (limit.rlim_cur >= own) return wanted;
  const int allowed =
      std::max((static_cast<int>(limit.rlim_cur) - kReserved) / descriptors_each, 1);
  log::warn(
      "the limit of {} open files allows {} connections, not {}. Raise 'ulimit -Hn', or lower "
      "--max-connections.",
      limit.rlim_cur, allowed, wanted);
  return allowed;
}

}  // namespace

Server::Server(EventLoop& loop, const ServerOptions& options, Service& service)
    : host_{.loop = loop,
            .service = service,
            .limits = options.limits,
            .tls = options.tls,
            .body_bytes = std::make_shared<std::atomic<uint64_t>>(0),
            .on_closed = [this](Connection& connection) { remove(connection); }},
      listener_(loop, options.host, options.port,
                [this](int descriptor, std::string from) { add(descriptor, std::move(from)); }) {
  host_.limits.connections = reserve_descriptors(
      host_.limits.connections, host_.limits.descriptors_per_connection, options.other_connections);
}

// NOLINTNEXTLINE(bugprone-exception-escape): closing throws only when memory has run out.
Server::~Server() {
  while (!connections_.empty()) connections_.begin()->first->close(Ending::aborted);
}

std::string Server::url() const {
  return (host_.tls ? "https://" : "http://") + listener_.authority();
}

void Server::add(int descriptor, std::string client_address) {
  const bool surplus = open_connections() - surplus_ >= host_.limits.connections;
  try {
    const auto connection =
        std::make_shared<Connection>(host_, descriptor, std::move(client_address), surplus);
    connection->start();
    connections_.emplace(connection.get(), connection);
  } catch (const std::exception& error) {
    log::warn("dropped a new connection: {}", error.what());
    return;
  }
  if (surplus && ++surplus_ >= kMostSurplus) listener_.pause();
}

void Server::remove(Connection& connection) {
  if (connection.surplus()) --surplus_;
  connections_.erase(&connection);
  if (surplus_ < kMostSurplus) listener_.resume();
}

}  // namespace tandem::http
