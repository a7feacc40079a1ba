#include "http/client.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

namespace tandem::http {
namespace {

constexpr size_t kMostIdle = 256;
constexpr Clock::duration kAddressLifetime = std::chrono::seconds(5);

// Tells whether an idle connection has nothing to read. If so, the link calls back when that
// changes.
bool is_silent(Client::Link& link) {
  std::array<char, 1> byte{};
  return link.socket->read(byte) == 0;
}

}  // namespace

Client::Client(EventLoop& loop, Url url, std::optional<TlsTrust> trust)
    : loop_(loop), url_(std::move(url)), authority_(url_.authority()), trust_(std::move(trust)) {}

std::string Client::head(std::string_view method, std::string_view path, const Headers& headers,
                         size_t body_bytes) const {
  std::string text =
      fmt::format("{} {}{} HTTP/1.1\r\nHost: {}\r\n", method, url_.path, path, authority_);
  if (method != "GET") text += fmt::format("Content-Length: {}\r\n", body_bytes);
  append_headers(headers, text);
  return text;
}

std::unique_ptr<Client::Link> Client::reuse() {
  if (idle_.empty()) return nullptr;
  std::unique_ptr<Link> link = std::move(idle_.back());
  idle_.pop_back();
  return link;
}

void Client::keep(std::unique_ptr<Link> link) {
  if (!is_silent(*link)) return;
  const auto place = idle_.insert(idle_.end(), std::move(link));
  (*place)->on_ready = [this, place] {
    if (!is_silent(**place)) idle_.erase(place);
  };
  if (idle_.size() > kMostIdle) idle_.pop_front();
}

void Client::find_addresses(Found found) {
  if (Clock::now() < known_until_) {
    found(known_);
    return;
  }
  if (!lookup_) {
    lookup_.emplace(loop_, url_.host, url_.port,
                    [this](Lookup::Result result) { on_lookup(std::move(result)); });
  }
  waiting_.push_back(std::move(found));
}

void Client::on_lookup(Lookup::Result result) {
  const auto self = shared_from_this();
  lookup_.reset();
  known_ = std::move(result);
  if (!known_.addresses.empty()) known_until_ = Clock::now() + kAddressLifetime;
  for (const Found& found : std::exchange(waiting_, {})) found(known_);
}

std::unique_ptr<Client::Link> Client::connect(const Address& address) const {
  const int descriptor =
      ::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor < 0) throw Error(errno_text(errno));
  const auto* target = reinterpret_cast<const sockaddr*>(&address.storage);
  if (::connect(descriptor, target, address.size) != 0 && errno != EINPROGRESS) {
    const int error = errno;
    ::close(descriptor);
    throw Error(errno_text(error));
  }
  auto link = std::make_unique<Link>();
  // A copy is called, since the call may destroy the link.
  link->socket.emplace(loop_, descriptor, nullptr,
                       [&on_ready = link->on_ready] { std::function{on_ready}(); });
  if (url_.tls) link->socket->start_tls(trust_.value(), url_.host);
  return link;
}

}  // namespace tandem::http
