#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "models/generation_defaults.h"

// Reads the models that Ollama has stored. Nothing here changes a file.
namespace tandem::hub {

// What a model's Modelfile says, apart from its template.
struct Modelfile {
  // Overrules the defaults of the model's own file.
  void apply_to(GenerationDefaults& defaults) const;

  std::string system;
  bool shapes_prompts = false;  // Its system message or its template adds to a prompt.
  GenerationDefaults sampling;
  std::vector<std::string> stop_strings;
  std::optional<int64_t> max_tokens;
};

struct OllamaModel {
  [[nodiscard]] Modelfile read_modelfile() const;

  std::string name;  // Such as "llama3.2:latest".
  std::filesystem::path manifest;
  std::filesystem::path gguf;
  std::optional<std::filesystem::path> projector;
  std::vector<std::filesystem::path> adapters;
  std::optional<std::filesystem::path> system;
  std::optional<std::filesystem::path> prompt_template;
  std::optional<std::filesystem::path> parameters;
};

// A manifest that is damaged, or that has no GGUF file here, is left out.
std::vector<OllamaModel> list_ollama_models();

// Returns the model that a MODEL argument means, if that is one of Ollama's.
std::optional<OllamaModel> find_ollama_model(const std::string& name);

}  // namespace tandem::hub
