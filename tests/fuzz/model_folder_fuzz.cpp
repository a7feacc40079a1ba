// Reads the input as each of the files that come beside a model's weights.

#include "base/files.h"
#include "base/temporary_folder.h"
#include "formats/quantization.h"
#include "fuzz/model_checks.h"
#include "hub/ollama_store.h"
#include "models/lora/adapter_files.h"
#include "text/tokenizer.h"

namespace {

using namespace tandem;
namespace fs = std::filesystem;

// Writes the one file of a folder that is named after it, and returns the folder.
fs::path folder_with(std::string_view name, std::string_view content) {
  static const TemporaryFolder kRoot;
  const fs::path folder = kRoot.path() / name;
  fs::create_directories(folder);
  write_file(folder / name, content);
  return folder;
}

void read_tokenizer(std::string_view name, std::string_view content) {
  std::shared_ptr<const Tokenizer> tokenizer;
  fuzz::passes_or_names(name, [&] { tokenizer = Tokenizer::load(folder_with(name, content)); });
  if (!tokenizer) return;
  fuzz::passes_or_names("", [&] {
    for (const TokenId id : tokenizer->encode("Ab  a\u00e9\u4e2d 12\n<s>"))
      fuzz::require(id >= 0 && id < std::ssize(*tokenizer), "a token is in the vocabulary");
  });
}

void read_as_ollamas(std::string_view content) {
  const fs::path root = folder_with("blob", content);
  const fs::path tags = root / "manifests/host/space/model";
  fs::create_directories(tags);
  write_file(tags / "tag", content);
  ::setenv("OLLAMA_MODELS", root.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): one thread.
  fuzz::require(hub::list_ollama_models().empty(), "a model without weights is left out");
  hub::OllamaModel model;
  model.parameters = model.prompt_template = model.system = root / "blob";
  fuzz::passes_or_names("blob", [&] { static_cast<void>(model.read_modelfile()); });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view content(reinterpret_cast<const char*>(data), size);
  for (const std::string_view name : {"tokenizer.json", "tekken.json", "tiktoken.model"})
    read_tokenizer(name, content);
  read_as_ollamas(content);
  fuzz::passes_or_names(kAdapterConfig,
                        [&] { const AdapterFiles files(folder_with(kAdapterConfig, content)); });
  fuzz::passes_or_names("c.json", [&] {
    const JsonValue json = JsonValue::parse(content, "c.json");
    read_quantization(json, json);
    read_quantizer_files([&](std::string_view /*name*/) { return std::optional(json); });
  });
  return 0;
}
