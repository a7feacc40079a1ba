#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "http/event_loop.h"
#include "rpc/client.h"

namespace tandem::gateway {

// Collects all the messages of a gRPC call, on the loop's thread. It calls back once, and may be
// destroyed at any time.
class RpcFetch {
 public:
  using Done = std::function<void(const std::vector<std::string>& messages, const rpc::Status&)>;

  RpcFetch(http::EventLoop& loop, const rpc::Client& client, const rpc::Client::Request& request,
           Done done);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Carries a call's failure through code that knows only exceptions.
class RpcFailure : public Error {
 public:
  explicit RpcFailure(rpc::Status cause) : Error(cause.message), status(std::move(cause)) {}

  rpc::Status status;
};

}  // namespace tandem::gateway
