#pragma once

#include <filesystem>
#include <optional>

namespace tandem::hub {

// Finds the mmproj file that goes with a GGUF model: the one of its repository in the cache or of
// its manifest in Ollama's store, or else one in its folder that has the model's name in its
// metadata.
std::optional<std::filesystem::path> find_projector(const std::filesystem::path& model);

// Finds its mtp-*.gguf file in the same way, or by its own name after "mtp-".
std::optional<std::filesystem::path> find_head(const std::filesystem::path& model);

}  // namespace tandem::hub
