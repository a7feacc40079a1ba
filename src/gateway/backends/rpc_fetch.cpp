#include "gateway/backends/rpc_fetch.h"

#include <utility>

#include "rpc/tokenizer_archive.h"

namespace tandem::gateway {

struct RpcFetch::State {
  void take_received() {
    if (!call) return;
    rpc::ClientCall::Received received = call->take();
    for (std::string& message : received.messages) {
      bytes += messages.emplace_back(std::move(message)).size() + sizeof(std::string);
    }
    if (bytes > rpc::kMostTokenizerBytes) {
      received.status = {rpc::Code::internal, "its response is over 256 MiB", {}};
    }
    if (!received.status) return;
    call.reset();
    std::exchange(done, nullptr)(messages, *received.status);
  }

  Done done;
  std::vector<std::string> messages;
  size_t bytes = 0;
  std::unique_ptr<rpc::ClientCall> call;
};

RpcFetch::RpcFetch(http::EventLoop& loop, const rpc::Client& client,
                   const rpc::Client::Request& request, Done done)
    : state_(std::make_shared<State>()) {
  state_->done = std::move(done);
  state_->call = client.call(request, [&loop, weak = std::weak_ptr(state_)] {
    loop.post([weak] {
      if (const auto state = weak.lock()) state->take_received();
    });
  });
}

}  // namespace tandem::gateway
