#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/launch/agents.h"

namespace tandem::cli {

// Asks a running server for a model, and loads it there. A server that lacks it is an Error.
AgentBackend backend_at(std::string url, const std::optional<std::string>& key,
                        const std::string& model);

// Returns the server at `tandem serve`'s usual address, if it has the model and is this user's own.
// Whoever runs the server can make an agent run commands.
std::optional<AgentBackend> find_own_backend(const std::optional<std::string>& key,
                                             const std::string& model);

// A server for one agent. It keeps its prefixes on disk, and its log out of the agent's terminal.
class AgentServer {
 public:
  // Waits until the model is loaded. `flags` are more of `tandem serve`'s.
  AgentServer(const std::string& model, const std::vector<std::string>& flags);
  // Waits until the prefixes are written.
  ~AgentServer();
  AgentServer(const AgentServer&) = delete;
  AgentServer& operator=(const AgentServer&) = delete;

  [[nodiscard]] const AgentBackend& backend() const { return backend_; }

 private:
  std::optional<fleet::Process> process_;
  AgentBackend backend_;
};

}  // namespace tandem::cli
