#pragma once

#include <deque>
#include <memory>
#include <string>

#include "api/model_routes.h"
#include "engine/engine.h"
#include "worker/grpc/aborts.h"
#include "worker/grpc/rpc_listener.h"

namespace tandem::worker {

// The methods of scheduler.proto, on a port of their own. It belongs to the loop's thread.
class RpcService {
 public:
  // Opens the port. `frontend` and `model` must outlive this.
  RpcService(serving::Frontend& frontend, api::ModelRoutes& model, const RpcOptions& options,
             const http::ServerOptions& http);

  // Call this after ModelRoutes::open. `engine` must outlive this.
  void open(const Engine& engine, std::string tokenizer_archive, int http_port);

  [[nodiscard]] const std::string& url() const { return listener_.url(); }

 private:
  struct Query {
    std::string_view message;
    serving::Tenant tenant;
  };
  using Answer = std::string (RpcService::*)(const Query& query) const;
  using Access = serving::Route::Access;

  void add(std::string_view method, Access access, serving::Route::Serve serve);
  void add_answer(std::string_view method, Access access, Answer answer);
  void add_profile(std::string_view method, bool starts);
  void generate(serving::Handler& handler, serving::BodyPtr body);

  // These functions return frames.
  [[nodiscard]] std::string abort(const Query& query) const;
  [[nodiscard]] std::string health(const Query& query) const;
  [[nodiscard]] std::string model_info(const Query& query) const;
  [[nodiscard]] std::string server_info(const Query& query) const;
  [[nodiscard]] std::string loads(const Query& query) const;
  [[nodiscard]] std::string tokenizer(const Query& query) const;
  [[nodiscard]] std::string cached_prefixes(const Query& query) const;
  [[nodiscard]] std::string stats(const Query& query) const;

  api::ModelRoutes& model_;
  const Engine* engine_ = nullptr;
  std::string tokenizer_archive_;
  std::string tokenizer_digest_;
  std::string model_info_;
  std::string text_digest_;
  http::Clock::time_point start_ = http::Clock::now();
  std::shared_ptr<Aborts> aborts_ = std::make_shared<Aborts>();
  std::deque<std::string> paths_;  // The routes hold views of these.
  serving::Routes routes_;
  RpcListener listener_;
};

}  // namespace tandem::worker
