#pragma once

#include <atomic>
#include <memory>

#include "gateway/backends/remote_model.h"
#include "rpc/client.h"

namespace tandem::gateway {

// A gRPC worker as the Generator of one client's request. A refusal by the worker comes later than
// start(), so Generation::take throws it, as an RpcFailure.
class RemoteGenerator final : public Generator {
 public:
  struct Target {
    std::shared_ptr<const rpc::Client> client;
    std::shared_ptr<const RemoteModel> model;
    rpc::Metadata metadata;
  };

  explicit RemoteGenerator(Target target) : target_(std::move(target)) {}

  std::unique_ptr<Generation> start(std::vector<GenerationRequest> requests,
                                    std::function<void()> wake) override;

  // Tells whether the worker had accepted every request at the last take().
  [[nodiscard]] bool accepted() const { return *accepted_; }

 private:
  Target target_;
  std::shared_ptr<std::atomic<bool>> accepted_ = std::make_shared<std::atomic<bool>>();
};

}  // namespace tandem::gateway
