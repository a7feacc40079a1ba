#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "api/endpoints.h"
#include "api/served_model.h"
#include "diffusion/image_worker.h"
#include "engine/engine.h"
#include "http/server.h"
#include "retrieval/encoder.h"
#include "serving/frontend.h"
#include "speech/speech_model.h"
#include "worker/grpc/rpc_port.h"
#include "worker/kinds/model_kind.h"
#include "worker/kv_transfer/peers.h"

namespace tandem::worker {

struct PoolMember {
  api::ServedModel model;
  bool pinned = false;
  // This is set for a model that was found on this machine. `model` then says all that a list
  // needs.
  std::optional<std::filesystem::path> path = std::nullopt;
  MemoryNeed need = {};
};

struct NamedAdapter {
  std::string name;
  std::string source;  // This is a path or a name on the hub.
};

struct WorkerOptions {
  [[nodiscard]] bool has_pool() const { return on_demand || !pool.empty(); }

  http::ServerOptions http;
  std::optional<RpcOptions> grpc;
  serving::FrontendOptions frontend;
  http::Clock::duration shutdown_timeout = std::chrono::seconds(25);

  api::ServedModel model;        // This has the names, the source and the operator's defaults.
  std::vector<PoolMember> pool;  // If there are several models, this has all of them.
  // The pool has whichever models are on this machine. `model` then has only the operator's
  // defaults.
  bool on_demand = false;
  std::vector<std::filesystem::path> model_folders;
  std::optional<http::Clock::duration>
      idle_timeout;  // A pool unloads a model that is idle for so long.
  std::vector<NamedAdapter> adapters;
  std::optional<uint64_t> memory_budget;
  std::optional<std::filesystem::path> chat_template;
  std::optional<std::filesystem::path> record;
  EngineOptions engine;
  vision::SightOptions sight;
  diffusion::ImageOptions images;
  int image_queue = diffusion::ImageWorker::kUsualQueue;
  // Each of these names a flag that was given, if any, from one of the FlagGroups.
  std::string text_flag;  // An encoder takes this group too.
  std::string generator_flag;
  std::string image_flag;
  PeerOptions peers;
  PackPtr pack = portable_pack();  // The loaders use this pack.
  Profiler* profiler = nullptr;
  // These tables say what the worker can serve. The rows must outlive it.
  std::span<const ModelKind> kinds = model_kinds();
  std::span<const api::Endpoint> endpoints = api::endpoints();
  // The worker writes its URLs here when it is ready, and leaves the descriptor open.
  std::optional<int> ready_descriptor;
};

struct Loaders {
  std::function<std::unique_ptr<Engine>(const Checkpoint&, const std::string& name,
                                        const EngineOptions&, uint64_t budget)>
      text;
  std::function<std::unique_ptr<retrieval::Encoder>(const Checkpoint&, const std::string& name,
                                                    const retrieval::EncoderOptions&)>
      encoder;
  std::function<std::unique_ptr<diffusion::Pipeline>(std::shared_ptr<const diffusion::ImageModel>,
                                                     const std::string& name)>
      images;
  std::function<std::unique_ptr<speech::SpeechModel>(const Checkpoint&, const std::string& name,
                                                     const speech::SpeechOptions&)>
      speech;
  uint64_t usable_memory;
  const ThreadPool* threads;
};

}  // namespace tandem::worker
