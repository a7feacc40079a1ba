#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/flags/history_flags.h"
#include "cli/flags/log_flags.h"
#include "http/server.h"
#include "serving/frontend.h"

namespace tandem::cli {

// The flags of every command that listens for HTTP. Their readers throw for a value that is wrong.
struct ListenFlags {
  explicit ListenFlags(http::ServerOptions usual = {}) : defaults(std::move(usual)) {}

  http::ServerOptions defaults;
  std::string host = defaults.host;
  std::optional<int64_t> port;
  std::optional<std::string> certificate;
  std::optional<std::string> private_key;
  std::vector<std::string> api_keys;
  std::optional<std::string> api_key_file;
  std::vector<std::string> admin_keys;
  std::vector<std::string> allowed_origins;
  std::vector<std::string> allowed_hosts;
  bool share_prefix_cache = false;
  std::optional<double> heartbeat;
  HistoryFlags history;
  LogFlags log;
  std::optional<std::string> traces_endpoint;
  std::optional<std::string> header_size;
  std::optional<std::string> body_size;
  std::optional<std::string> body_memory;
  std::optional<int64_t> connections;
  std::optional<double> read_timeout;
  std::optional<double> write_timeout;
  std::optional<double> keep_alive_timeout;

  void declare(Flags& flags);

  [[nodiscard]] http::ServerOptions server_options() const;
  // `service` is the name in its traces.
  [[nodiscard]] serving::FrontendOptions frontend_options(std::string_view service) const;
};

}  // namespace tandem::cli
