#pragma once

#include <filesystem>
#include <optional>
#include <string>

// The environment variables of huggingface_hub, with its precedence.
namespace tandem::hub {

std::filesystem::path cache_folder();
std::string endpoint();  // The URL has no trailing slash.
std::optional<std::string> token();
bool is_offline();
bool shows_progress();
int stall_seconds();

// Returns the certificates of every bundle that the environment names. Empty means the system's.
std::string trusted_certificates();

}  // namespace tandem::hub
