#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "api/served_model.h"
#include "diffusion/image_worker.h"
#include "engine/engine.h"
#include "frontend/frontend.h"
#include "http/server.h"
#include "server/peers.h"
#include "server/rpc_port.h"

namespace tandem::server {

struct WorkerOptions {
  http::ServerOptions http;
  std::optional<RpcOptions> grpc;
  frontend::FrontendOptions frontend;
  http::Clock::duration shutdown_timeout = std::chrono::seconds(25);

  api::ServedModel model;  // With its names, its source and the operator's defaults.
  std::optional<std::filesystem::path> chat_template;
  std::optional<std::filesystem::path> record;
  EngineOptions engine;
  diffusion::ImageOptions images;
  int image_queue = diffusion::ImageWorker::kUsualQueue;
  // One of the flags that were given and that only such a model takes, if any.
  std::string text_flag;
  std::string image_flag;
  PeerOptions peers;
  Profiler* profiler = nullptr;
  std::optional<int> ready_descriptor;  // Gets a line of its URLs when it serves, and stays open.
};

// Throws for a flag that the model's type rules out.
void check_flags(const WorkerOptions& options, bool draws);

struct Loaders {
  std::function<std::unique_ptr<Engine>(const Checkpoint&, const EngineOptions&)> text;
  std::function<std::unique_ptr<diffusion::Pipeline>(std::shared_ptr<const diffusion::ImageModel>)>
      images;
};

// Opens the port, loads the model on another thread, and serves it until SIGTERM or SIGINT. Loading
// cannot be interrupted, nor can a stuck engine, so a signal during either ends the process here.
void run_worker(const WorkerOptions& options, const Loaders& loaders);

}  // namespace tandem::server
