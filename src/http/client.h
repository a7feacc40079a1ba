#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "http/lookup.h"
#include "http/message.h"
#include "http/socket.h"
#include "http/url.h"

namespace tandem::http {

// A client holds one server's addresses, and the connections that are kept for later requests. It
// belongs to the loop's thread, and is held by a shared pointer. Transfer makes the requests.
class Client : public std::enable_shared_from_this<Client> {
 public:
  struct Link {
    std::optional<Socket> socket;
    std::function<void()> on_ready;
  };
  using Found = std::function<void(const Lookup::Result&)>;

  // An https URL needs `trust`.
  Client(EventLoop& loop, Url url, std::optional<TlsTrust> trust);

  [[nodiscard]] EventLoop& loop() const { return loop_; }
  [[nodiscard]] const Url& url() const { return url_; }

  // Returns the request line and headers, with the blank line that ends them.
  [[nodiscard]] std::string head(std::string_view method, std::string_view path,
                                 const Headers& headers, size_t body_bytes) const;

  // Returns null if no connection is idle.
  std::unique_ptr<Link> reuse();
  void keep(std::unique_ptr<Link> link);

  // This may call back before it returns.
  void find_addresses(Found found);
  // Starts to connect. A failure is an Error, or shows in the socket later.
  [[nodiscard]] std::unique_ptr<Link> connect(const Address& address) const;

 private:
  void on_lookup(Lookup::Result result);

  EventLoop& loop_;
  Url url_;
  std::string authority_;
  std::optional<TlsTrust> trust_;

  std::list<std::unique_ptr<Link>> idle_;  // The one that has been idle longest comes first.
  Lookup::Result known_;
  Clock::time_point known_until_;
  std::optional<Lookup> lookup_;
  std::vector<Found> waiting_;
};

}  // namespace tandem::http
