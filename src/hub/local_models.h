#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::hub {

// A model whose files are on this machine. Nothing says that tandem can run it.
struct LocalModel {
  enum class Source : uint8_t { folder, ollama, hub };

  [[nodiscard]] std::string_view source_name() const;

  std::string name;
  std::vector<std::string> aliases;  // All its names, as normal_name() gives them.
  Source source = Source::folder;
  std::filesystem::path path;  // This is a folder or a GGUF file.
  uint64_t bytes = 0;
  int64_t modified = 0;  // This is in Unix time.
};

// Lists the models in `folders`, in Ollama's store and in the Hugging Face cache, in that order.
// Where two have the same name, it is the first one's. It reads no weights and makes no request.
std::vector<LocalModel> list_local_models(std::span<const std::filesystem::path> folders);

// Lists those of the Hugging Face cache alone.
std::vector<LocalModel> list_cached_models();

// Returns null if no model has this name.
const LocalModel* find_local_model(std::span<const LocalModel> models, std::string_view name);

}  // namespace tandem::hub
