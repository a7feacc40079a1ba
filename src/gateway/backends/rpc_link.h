#pragma once

#include <memory>

#include "gateway/backends/link.h"
#include "gateway/options.h"
#include "serving/offload.h"

namespace tandem::gateway {

// Makes the links to gRPC workers, and has the threads and tokenizers that they share. It must
// outlive them.
class RpcLinks {
 public:
  struct Shared;

  RpcLinks(serving::WorkQueues& queues, const GatewayOptions& options);
  ~RpcLinks();
  RpcLinks(const RpcLinks&) = delete;
  RpcLinks& operator=(const RpcLinks&) = delete;

  [[nodiscard]] std::unique_ptr<Link> make(const http::Url& url);

 private:
  std::unique_ptr<Shared> shared_;
};

}  // namespace tandem::gateway
