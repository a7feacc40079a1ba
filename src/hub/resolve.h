#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace tandem {

enum class Need : uint8_t { tokenizer, weights };

// Turns a MODEL argument into a folder or a .gguf file. A path that exists is returned as it is.
// Otherwise `model` is owner/name[@revision][:QUANT], and what the Hugging Face cache lacks of it
// is downloaded. If the cache lacks nothing, no request is made.
std::filesystem::path resolve_model(const std::string& model, Need need);

// Works like resolve_model() with Need::weights, but also asks the hub whether the revision has
// moved on, and replaces any cached file whose checksum is wrong.
std::filesystem::path pull_model(const std::string& model);

}  // namespace tandem
