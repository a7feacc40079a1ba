#include "hub/ollama_store.h"

#include <algorithm>
#include <climits>

#include "base/environment.h"
#include "base/files.h"
#include "hub/cache.h"
#include "hub/left_out.h"
#include "hub/model_id.h"
#include "json/value.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> ollama_roots() {
  if (const auto named = environment("OLLAMA_MODELS")) return {*named};
  std::vector<fs::path> roots;
  if (const auto home = environment("HOME")) roots.push_back(fs::path(*home) / ".ollama/models");
  roots.emplace_back("/usr/share/ollama/.ollama/models");  // The Linux service keeps them here.
  return roots;
}

// A manifest lies at HOST/NAMESPACE/MODEL/TAG.
std::string name_of_manifest(std::string path) {
  path[path.rfind('/')] = ':';
  for (const std::string_view usual : {"registry.ollama.ai/library/", "registry.ollama.ai/"}) {
    if (path.starts_with(usual)) return path.substr(usual.size());
  }
  return path;
}

// A base model's TEMPLATE only passes the prompt on, or has a branch for a suffix.
bool is_more_than_prompt(const std::string& text) {
  return text.find(".Messages") != std::string::npos || text.find(".System") != std::string::npos ||
         text.find(".Response") != std::string::npos ||
         (!text.starts_with("{{") && text.find(".Prompt") != std::string::npos);
}

OllamaModel read_manifest(const fs::path& root, const std::string& path) {
  constexpr std::string_view kHash = "sha256:";
  OllamaModel model;
  model.name = name_of_manifest(path);
  model.manifest = root / "manifests" / path;
  for (const JsonValue& layer : JsonValue::read(model.manifest)["layers"].items()) {
    const std::string digest = layer["digest"].string().value_or("");
    if (!digest.starts_with(kHash) || !is_hex(digest.substr(kHash.size()), 64))
      layer["digest"].expect("a SHA-256 hash");
    const fs::path blob = root / "blobs" / ("sha256-" + digest.substr(kHash.size()));
    const std::string type = layer["mediaType"].string().value_or("");
    if (type.ends_with(".image.model")) model.gguf = blob;
    if (type.ends_with(".image.projector")) model.projector = blob;
    if (type.ends_with(".image.adapter")) model.adapters.push_back(blob);
    if (type.ends_with(".image.system")) model.system = blob;
    if (type.ends_with(".image.template")) model.prompt_template = blob;
    if (type.ends_with(".image.params")) model.parameters = blob;
  }
  if (!is_listed(model.gguf)) fail("it has no GGUF file here");
  return model;
}

}  // namespace

void Modelfile::apply_to(GenerationDefaults& defaults) const {
  for (const auto setting : {&GenerationDefaults::temperature, &GenerationDefaults::top_p,
                             &GenerationDefaults::min_p, &GenerationDefaults::repetition_penalty}) {
    if (sampling.*setting) defaults.*setting = sampling.*setting;
  }
  if (sampling.top_k) defaults.top_k = sampling.top_k;
}

Modelfile OllamaModel::read_modelfile() const {
  constexpr size_t kMostSystemBytes = 1 << 20;
  Modelfile file;
  if (system) file.system = read_text_file(*system, kMostSystemBytes);
  file.shapes_prompts =
      !file.system.empty() ||
      (prompt_template && is_more_than_prompt(read_text_file(*prompt_template, kMostSystemBytes)));
  if (!parameters) return file;
  const JsonValue given = JsonValue::read(*parameters);
  file.sampling.temperature = given["temperature"].number();
  file.sampling.top_p = given["top_p"].number();
  file.sampling.min_p = given["min_p"].number();
  if (const auto top_k = given["top_k"].integer())
    file.sampling.top_k = std::clamp<int64_t>(*top_k, 0, INT_MAX);
  if (const auto penalty = given["repeat_penalty"].number(); penalty > 0)
    file.sampling.repetition_penalty = penalty;
  if (const auto limit = given["num_predict"].integer(); limit > 0) file.max_tokens = limit;
  for (const JsonValue& stop : given["stop"].items()) {
    if (std::string text = stop.string().value_or(""); !text.empty())
      file.stop_strings.push_back(std::move(text));
  }
  return file;
}

std::vector<OllamaModel> list_ollama_models() {
  std::vector<OllamaModel> models;
  for (const fs::path& root : ollama_roots()) {
    std::vector<std::string> paths = files_below(root / "manifests");
    std::ranges::sort(paths);
    for (const std::string& path : paths) {
      try {
        if (std::ranges::count(path, '/') == 3) models.push_back(read_manifest(root, path));
      } catch (const Error& error) {
        note_left_out(fmt::format("Ollama's {}", name_of_manifest(path)), error.what());
      }
    }
  }
  return models;
}

std::optional<OllamaModel> find_ollama_model(const std::string& name) {
  // "owner/name" is the hub's, unless it has a tag and only Ollama has it.
  const std::optional<ModelId> id = ModelId::parse(name);
  if (is_listed(name) || (id && name.find(':') == std::string::npos)) return std::nullopt;
  const bool hub_has_it = id && is_listed(RepoCache(id->repo).folder());
  for (OllamaModel& model : list_ollama_models()) {
    if (normal_name(model.name) != normal_name(name)) continue;
    const bool is_from_hub =
        model.name.starts_with("hf.co/") || model.name.starts_with("huggingface.co/");
    if (!hub_has_it || !is_from_hub || model.name == name) return std::move(model);
  }
  return std::nullopt;
}

}  // namespace tandem::hub
