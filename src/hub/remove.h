#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "base/error.h"

namespace tandem::hub {

// Thrown when no model has the name.
class NoSuchModel : public Error {
 public:
  using Error::Error;
};

// Thrown for a model in Ollama's store or in one of the user's own folders.
class NotOursToRemove : public Error {
 public:
  using Error::Error;
};

struct Removal {
  std::string name;
  uint64_t freed_bytes = 0;
};

// Removes a model from the Hugging Face cache, and keeps every file that another revision uses.
// `folders` are as for list_local_models().
Removal remove_model(const std::string& name, std::span<const std::filesystem::path> folders);

}  // namespace tandem::hub
