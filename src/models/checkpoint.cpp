#include "models/checkpoint.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "formats/safetensors.h"
#include "models/image/pipeline_files.h"
#include "models/lora/adapter_files.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEmbeddingName = "token_embd.weight";

// Throws, with a better cure than "no such file" if the folder holds weights of another kind.
[[noreturn]] void fail_without(const fs::path& folder, std::string_view file) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(".gguf")) {
      fail("{}: the folder has no {}. To use {}, name that file.", folder.string(), file,
           printable(name));
    }
    if (file == kSafetensorsFile && name.starts_with("pytorch_model")) {
      fail("{}: PyTorch's pickled weights are not supported. Save the model as safetensors.",
           (folder / printable(name)).string());
    }
  }
  fail("{}: the folder has no {}. Name a model's folder or a .gguf file.", folder.string(), file);
}

std::unique_ptr<Checkpoint> open_folder(const fs::path& folder) {
  if (is_listed(folder / kAdapterConfig)) {
    fail("{} is a LoRA adapter. Name its model, and give the adapter with --lora.",
         folder.string());
  }
  if (pipeline::is_at(folder)) {
    fail("{} is an image model. Use it with 'tandem image' or 'tandem serve'.", folder.string());
  }
  if (!is_listed(folder / "config.json")) fail_without(folder, "config.json");
  const auto other_file = [&](std::string_view name) {
    return is_listed(folder / name) ? std::optional(JsonValue::read(folder / name)) : std::nullopt;
  };
  ModelDefinition definition(JsonValue::read(folder / "config.json"), other_file);
  definition.read_quantizer_settings(other_file);
  static_cast<void>(definition.describe());  // A bad setting says more than a missing file.
  const std::optional<JsonValue> generation_config = other_file("generation_config.json");
  if (!is_listed(folder / kSafetensorsFile) && !is_listed(folder / kSafetensorsIndex))
    fail_without(folder, kSafetensorsFile);
  WeightFiles files;
  std::vector<TensorList> lists = files.add_folder(folder);
  for (const std::string& stage : definition.stage_folders()) {
    if (!is_listed(folder / stage / kSafetensorsFile))
      fail_without(folder / stage, kSafetensorsFile);
    lists.push_back(files.add_safetensors(folder / stage / kSafetensorsFile));
    for (StoredTensor& tensor : lists.back().tensors) tensor.name.insert(0, stage + "/");
  }
  definition.set_tensors(std::move(lists));
  return std::make_unique<Checkpoint>(std::move(definition), std::move(files), generation_config);
}

std::unique_ptr<Checkpoint> open_gguf(const fs::path& path) {
  WeightFiles files;
  std::vector<GgufHeader> parts;
  for (const std::string& name : gguf_part_names(path.string()))
    parts.push_back(files.add_gguf(name));
  return std::make_unique<Checkpoint>(ModelDefinition(std::move(parts)), std::move(files),
                                      std::nullopt);
}

const WeightSpec* find_weight(std::span<const WeightSpec> weights, std::string_view name) {
  const auto found = std::ranges::find(weights, name, &WeightSpec::name);
  return found == weights.end() ? nullptr : &*found;
}

}  // namespace

std::unique_ptr<Checkpoint> Checkpoint::open(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return open_folder(path);
  if (path.extension() == ".safetensors" || path.extension() == ".json") {
    fail("{}: this is one file of a model. Name the folder that holds it.", path.string());
  }
  return open_gguf(path);
}

Checkpoint::Checkpoint(ModelDefinition definition, WeightFiles files,
                       const std::optional<JsonValue>& generation_config)
    : definition_(std::move(definition)),
      files_(std::move(files)),
      description_(definition_.describe()),
      generation_(definition_.generation_defaults(description_, generation_config)) {}

WeightPolicy Checkpoint::weight_policy(std::optional<WeightFormat> format, const Pack& pack) const {
  return {description_.weights, format, pack};
}

std::vector<WeightSpec> Checkpoint::weights_in_use() const {
  std::vector<WeightSpec> weights = description_.weights;
  const std::optional<WeightSpec>& output = description_.tied_output;
  if (output && files_.differ(output->place, find_weight(weights, kEmbeddingName)->place))
    weights.push_back(*output);
  return weights;
}

Tensor Checkpoint::read(std::string_view name) const {
  const WeightSpec* weight = find_weight(description_.weights, name);
  if (weight == nullptr) fail("this {} model has no tensor '{}'.", info().architecture, name);
  return files_.read(weight->place);
}

Tensor Checkpoint::read_output_matrix() const {
  const std::vector<WeightSpec> weights = weights_in_use();
  const WeightSpec* output = find_weight(weights, "output.weight");
  return output != nullptr ? files_.read(output->place) : read(kEmbeddingName);
}

}  // namespace tandem
