#pragma once

#include <list>
#include <memory>
#include <string>

#include "serving/frontend.h"
#include "worker/grpc/rpc_port.h"

namespace tandem::worker {

// A route's response, whole or streamed, is a series of these frames.
std::string message_frame(std::string_view message);
std::string error_frame(std::string_view error_json);  // This may only be a stream's last frame.

// Presents each gRPC call to the frontend as a POST to its method's name, so that keys, limits,
// logs and shutting down are those of HTTP. It belongs to the loop's thread.
class RpcListener {
 public:
  // Opens the port. `frontend` and `routes` must outlive this.
  RpcListener(serving::Frontend& frontend, const serving::Routes& routes, const RpcOptions& options,
              const http::ServerOptions& http);
  ~RpcListener();
  RpcListener(const RpcListener&) = delete;
  RpcListener& operator=(const RpcListener&) = delete;

  [[nodiscard]] const std::string& url() const { return port_.url(); }

 private:
  class Exchange;

  void add(std::shared_ptr<rpc::ServerCall> call);

  serving::Frontend& frontend_;
  const serving::Routes& routes_;
  http::Limits limits_;
  http::Body::Total body_bytes_ = std::make_shared<std::atomic<uint64_t>>();
  std::list<std::shared_ptr<Exchange>> exchanges_;
  RpcPort port_;
};

}  // namespace tandem::worker
