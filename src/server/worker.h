#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "api/served_model.h"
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
  PeerOptions peers;
  Profiler* profiler = nullptr;
  std::optional<int> ready_descriptor;  // Gets a line of its URLs when it serves, and stays open.
};

using LoadEngine = std::function<std::unique_ptr<Engine>(const Checkpoint&, const EngineOptions&)>;

// Opens the port, loads the model on another thread, and serves it until SIGTERM or SIGINT. Loading
// cannot be interrupted, nor can a stuck engine, so a signal during either ends the process here.
void run_worker(const WorkerOptions& options, const LoadEngine& load_engine);

}  // namespace tandem::server
