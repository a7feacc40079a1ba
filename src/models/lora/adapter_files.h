#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "formats/weight_files.h"

namespace tandem {

inline constexpr std::string_view kAdapterConfig = "adapter_config.json";
inline constexpr std::string_view kAdapterWeights = "adapter_model.safetensors";

// A LoRA adapter's files, mapped and checked, before they are fitted to a model.
struct AdapterFiles {
  struct Module {
    Placement a;  // [rank][inputs]
    Placement b;  // [outputs][rank]
    double scale = 1;
  };

  // `path` is PEFT's folder or a GGUF file. A setting that would be ignored is an Error.
  explicit AdapterFiles(const std::filesystem::path& path);

  std::string name;  // This is for messages.
  WeightFiles files;
  std::string gguf_architecture;          // This is empty for PEFT's files.
  std::map<std::string, Module> modules;  // A name is the file's, without its ending.
};

}  // namespace tandem
