#pragma once

#include <span>
#include <string_view>

namespace tandem {

// One of Ollama's names, and a copy of that model on the hub.
struct ShortName {
  std::string_view name;
  std::string_view repo;
};

// A name without a tag comes after the tagged name of the same model.
std::span<const ShortName> short_names();

}  // namespace tandem
