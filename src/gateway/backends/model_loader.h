#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gateway/backends/remote_model.h"
#include "gateway/backends/rpc_fetch.h"
#include "serving/work_queue.h"

namespace tandem::gateway {

// Builds a RemoteModel from what a gRPC worker reports, off the loop's thread. The work continues
// if the caller gives up, so a later caller finds it done.
class ModelLoader : public std::enable_shared_from_this<ModelLoader> {
 public:
  // All workers' loaders share a host, so workers with the same tokenizer share one copy of it.
  struct Host {
    http::EventLoop& loop;
    // The keys are digests. Only the host's thread uses this.
    std::map<std::string, std::weak_ptr<const Tokenizer>> tokenizers;
    serving::WorkQueue thread{1, SIZE_MAX};
  };
  // A null error means that model() is up to date.
  using Done = std::function<void(std::exception_ptr)>;

  ModelLoader(Host& host, std::shared_ptr<const rpc::Client> client)
      : host_(host), client_(std::move(client)) {}

  // `info` is GetModelInfo's message. `done` may be called at once.
  void load(const std::string& info, rpc::Metadata metadata, Done done);

  [[nodiscard]] const std::shared_ptr<const RemoteModel>& model() const { return model_; }

  // Notes that the worker no longer has model(). That holds until the next load succeeds.
  void note_stale() { stale_ = true; }
  [[nodiscard]] bool stale() const { return stale_; }

 private:
  void build(std::vector<std::string> tokenizer_chunks);
  void finish(std::shared_ptr<const RemoteModel> model, const std::exception_ptr& error);

  Host& host_;
  std::shared_ptr<const rpc::Client> client_;
  std::shared_ptr<const RemoteModel> model_;
  std::string model_info_;
  std::optional<std::string> loading_;  // This is the info of the load that is under way.
  std::optional<RpcFetch> download_;
  std::vector<Done> waiting_;
  bool stale_ = false;
};

}  // namespace tandem::gateway
