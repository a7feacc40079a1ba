#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "http/client.h"

namespace tandem::http {

// One request to a server, and its response as it arrives. Destroying it, even from a call to its
// listener, stops further calls, and closes the connection unless the response is complete.
//
// A request that finds its kept connection closed is sent again, so it must be safe to repeat.
class Transfer {
 public:
  // The listener is called from the loop, never from within a call to the Transfer. It must not
  // throw.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_head(const Response& response) = 0;
    virtual void on_data(std::string_view bytes) = 0;
    // One of these is the last call.
    virtual void on_done() = 0;
    virtual void on_failure(const std::string& cause) = 0;
  };

  // `request` is Client::head() and then the body.
  Transfer(std::shared_ptr<Client> client, std::string request, Listener& listener);
  ~Transfer();
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  // A paused transfer reads nothing, which applies backpressure to the server.
  void pause();
  void resume();

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace tandem::http
