#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/error.h"
#include "hub/preview.h"

namespace tandem {

// Thrown when the model cannot be found or reached, so that nothing is known of it.
class UnreachableModel : public Error {
 public:
  using Error::Error;
};

enum class Need : uint8_t { tokenizer, weights, adapter };

// Returns the repository that a short name stands for, and any other name as it is.
std::string hub_name(const std::string& model);

// Turns a MODEL argument into a folder or a .gguf file. A path that exists is returned as it is,
// and so is the file of a model in Ollama's store. Otherwise `model` is a short name or
// [hf.co/]owner/name[@revision][:QUANT], and what the Hugging Face cache lacks
// of it is downloaded. If the cache lacks nothing, no request is made.
std::filesystem::path resolve_model(const std::string& model, Need need);

// Works like resolve_model() with Need::weights, but also asks the hub whether the revision has
// moved on, and replaces any cached file whose checksum is wrong.
std::filesystem::path pull_model(const std::string& model);
// Does the same for a name that must be the hub's, and so can never be a path.
std::filesystem::path pull_from_hub(const std::string& name);

// Works like resolve_model() with Need::weights, but downloads no weights. If they are not cached,
// the path lies in `preview`.
std::filesystem::path preview_model(const std::string& model, ModelPreview& preview);

}  // namespace tandem
