#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "fleet/process.h"

namespace tandem::cli {

// What a coding agent has to know of its model.
struct AgentBackend {
  std::string url;  // This has no /v1 at its end.
  std::string key;
  std::string model;
  int64_t context = 0;
};

struct CodingAgent {
  std::string_view program;
  std::string_view how_to_install;
  // Adds the arguments and the environment. Any file goes into the private `folder`, and the key
  // never into an argument, where other users could see it.
  void (*configure)(const AgentBackend& backend, const std::filesystem::path& folder,
                    fleet::Process::Spec& spec);
};

std::span<const CodingAgent> coding_agents();

}  // namespace tandem::cli
