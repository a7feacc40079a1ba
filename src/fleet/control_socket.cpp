#include "fleet/control_socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/hashing.h"
#include "base/log.h"

// A request is one packet, "reload" or "roll PROGRAM". So is its reply, which starts with + or -.
namespace tandem::fleet {
namespace {

constexpr std::string_view kRoll = "roll ";
constexpr size_t kMostPacketBytes = 128 << 10;

// A fleet answers to its file's path as it was given, and with the folder's links resolved. So it
// is still found from within the folder, and after a link to the folder was swapped.
std::set<std::string> names_of(const std::filesystem::path& fleet_file) {
  const std::filesystem::path whole = std::filesystem::absolute(fleet_file);
  return {whole.lexically_normal(),
          std::filesystem::weakly_canonical(whole.parent_path()) / whole.filename()};
}

// The address is abstract, so it ends with the process. It has the protocol's version.
sockaddr_un control_address(const std::string& file) {
  sockaddr_un address{AF_UNIX, {}};
  fmt::format_to(address.sun_path + 1, "tandem-fleet-1-{}", to_hex(sha256({bytes_of(file)})));
  return address;
}

uid_t user_at(int descriptor) {
  ucred peer{0, static_cast<uid_t>(-1), 0};
  socklen_t size = sizeof peer;
  ::getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.uid;
}

void send_packet(int descriptor, std::string_view text) {
  ::send(descriptor, text.data(), std::min(text.size(), kMostPacketBytes), MSG_NOSIGNAL);
}

// The result is empty if the other side has gone.
std::string receive_packet(int descriptor) {
  std::string text(kMostPacketBytes, '\0');
  text.resize(std::max<ssize_t>(::recv(descriptor, text.data(), text.size(), 0), 0));
  return text;
}

}  // namespace

ControlSocket::ControlSocket(http::EventLoop& loop, const std::filesystem::path& fleet_file,
                             Handle handle)
    : loop_(loop), handle_(std::move(handle)) {
  for (const std::string& name : names_of(fleet_file)) listen(name);
}

void ControlSocket::listen(const std::string& name) {
  const int descriptor = ::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const sockaddr_un address = control_address(name);
  if (::bind(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      ::listen(descriptor, SOMAXCONN) == 0) {
    const size_t index = listeners_.size();
    listeners_.emplace_back(loop_, descriptor, [this, index] { accept(listeners_[index]); })
        .await_readable();
    return;
  }
  log::warn("'tandem up --reload' cannot reach this fleet: {}. Send it SIGHUP instead.",
            errno == EADDRINUSE ? "another one runs from its file" : errno_text(errno));
  ::close(descriptor);
}

void ControlSocket::accept(http::Watch& listener) {
  const int asker =
      ::accept4(listener.descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  listener.await_readable();
  if (asker < 0) return;
  if (const uid_t user = user_at(asker); user != 0 && user != ::geteuid()) {
    ::close(asker);
    return;
  }
  const auto place = askers_.emplace(askers_.end());
  *place = std::make_shared<http::Watch>(loop_, asker, [this, place] { read(place); });
  (*place)->await_readable();
}

void ControlSocket::read(std::list<std::shared_ptr<http::Watch>>::iterator place) {
  errno = 0;
  const std::string request = receive_packet((*place)->descriptor());
  if (errno == EAGAIN) {
    (*place)->await_readable();
    return;
  }
  const std::shared_ptr<http::Watch> asker = std::move(*place);
  askers_.erase(place);
  if (request != "reload" && !request.starts_with(kRoll)) return;
  handle_(request == "reload" ? std::nullopt : std::optional(request.substr(kRoll.size())),
          [asker](bool succeeded, const std::string& text) {
            send_packet(asker->descriptor(), (succeeded ? "+" : "-") + text);
          });
}

std::string ask_supervisor(const std::filesystem::path& fleet_file,
                           const std::optional<std::string>& program) {
  const int descriptor = ::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  const std::unique_ptr<const int, void (*)(const int*)> closer(
      &descriptor, [](const int* open) { ::close(*open); });
  const auto connects = [&](const std::string& file) {
    const sockaddr_un address = control_address(file);
    return ::connect(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  };
  const std::string name = printable(fleet_file.string(), 1000);
  if (std::ranges::none_of(names_of(fleet_file), connects))
    fail("no fleet is running from {}. Name the file that 'tandem up' was started with.", name);
  if (::geteuid() != 0 && user_at(descriptor) != ::geteuid())
    fail("the fleet of {} is another user's. Run this as that user, or as root.", name);
  send_packet(descriptor, program ? std::string(kRoll) + *program : "reload");
  const std::string reply = receive_packet(descriptor);
  if (reply.empty()) fail("the fleet stopped before the change was made. See its log.");
  if (!reply.starts_with('+')) fail("{}", printable(reply.substr(1), kMostPacketBytes));
  return reply.substr(1);
}

}  // namespace tandem::fleet
