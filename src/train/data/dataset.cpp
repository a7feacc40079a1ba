#include "train/data/dataset.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/files.h"
#include "base/float16.h"
#include "base/hashing.h"
#include "models/draft/config.h"
#include "runtime/packs/weight_import.h"

namespace tandem::train {
namespace {

namespace fs = std::filesystem;

constexpr const char* kInfoFile = "dataset.json";
constexpr const char* kSampleFolder = "hidden_states";
constexpr std::string_view kSamplePrefix = "hs_";

// The signature uses the norms' gains, because quantising keeps them and fine-tuning changes them.
std::string signature_of(const Checkpoint& target) {
  std::vector<uint16_t> halves;
  for (const float gain : read_vector(target.read("output_norm.weight"))) {
    halves.push_back(float_to_bf16(gain));
  }
  const ModelInfo& info = target.info();
  return fmt::format("{}-{}-{:016x}", info.layers, info.vocab_size, checksum(bytes_of(halves)));
}

}  // namespace

DatasetInfo DatasetInfo::of(const Checkpoint& target, std::string name, std::vector<int> taps) {
  return {
      std::move(name), signature_of(target), target.info().hidden_size, std::move(taps), "", {}};
}

bool DatasetInfo::is_in(const fs::path& folder) { return is_listed(folder / kInfoFile); }

DatasetInfo DatasetInfo::read(const fs::path& folder, const Checkpoint& target) {
  if (!is_in(folder)) {
    fail("{} has no {}. Make the data with 'tandem draft collect'.", folder.string(), kInfoFile);
  }
  const JsonValue json = read_own_json(folder / kInfoFile, "Delete its folder, and collect again.");
  const int64_t version = json["version"].integer().value_or(0);
  if (version < 1 || version > kVersion) json["version"].refuse("Use a newer tandem.");
  DatasetInfo info = of(target, json["model"].string().value_or(""), {});
  if (json["signature"].string() != info.signature) {
    fail("{} holds the data of another model ({}). Use that model, or another folder.",
         folder.string(), printable(info.model));
  }
  for (const JsonValue& tap : json["taps"].items()) {
    const int64_t layers = tap.integer().value_or(-1);
    if (layers < 0 || layers >= target.info().layers) tap.expect("one of the model's layers");
    info.taps.push_back(static_cast<int>(layers));
  }
  if (info.taps.empty() || info.taps.size() > DraftConfig::kMostTaps) {
    json["taps"].expect(fmt::format("1 to {} layers", DraftConfig::kMostTaps));
  }
  if (version == 1) return info;
  info.weights_hash = json["weights_hash"].string().value_or("");
  if (info.weights_hash.empty()) json["weights_hash"].expect("a hash");
  for (const auto& [name, value] : json["settings"].members()) info.settings[name] = value.text();
  return info;
}

void DatasetInfo::write(const fs::path& folder) const {
  const nlohmann::ordered_json json{
      {"version", kVersion},    {"model", printable(model, model.size())},
      {"signature", signature}, {"hidden_size", hidden_size},
      {"taps", taps},           {"weights_hash", weights_hash},
      {"settings", settings}};
  replace_file(folder / kInfoFile, json.dump(2) + "\n");
}

fs::path Sample::file_for(const fs::path& folder, size_t number) {
  return folder / kSampleFolder / fmt::format("{}{}.safetensors", kSamplePrefix, number);
}

size_t Sample::number_of(const fs::path& file) {
  const std::string name = file.filename();
  size_t number = 0;
  std::from_chars(name.data() + std::min(name.size(), kSamplePrefix.size()),
                  name.data() + name.size(), number);
  return number;
}

std::vector<fs::path> Sample::files_in(const fs::path& folder) {
  std::map<size_t, fs::path> files;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder / kSampleFolder, absent)) {
    const size_t number = number_of(entry.path());
    if (entry.path() == file_for(folder, number)) files[number] = entry.path();
  }
  std::vector<fs::path> in_order;
  in_order.reserve(files.size());
  for (const auto& [number, file] : files) in_order.push_back(file);
  return in_order;
}

JsonValue read_own_json(const fs::path& file, std::string_view cure) {
  std::error_code ignored;
  // A pipe would keep us waiting for a writer.
  if (fs::is_other(file, ignored)) fail("{}: not a regular file.", file.string());
  return JsonValue::parse(read_text_file(file, kMaxJsonBytes), file.string(), cure);
}

void make_private_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all);
  if (error) fail("cannot make the folder {}: {}. Name another.", folder.string(), error.message());
}

void Sample::make_folder(const fs::path& folder) {
  // The samples are private, because their tokens spell what users wrote.
  make_private_folder(folder / kSampleFolder);
}

Sample Sample::read(const fs::path& file, int vocab_size) {
  const SafetensorsFile tensors(file, "Delete it, and collect again.");
  const std::vector<int64_t> tokens = tensors.integers("token_ids");
  const std::vector<int64_t> mask = tensors.integers("loss_mask");
  const auto is_token = [&](int64_t id) { return id >= 0 && id < vocab_size; };
  if (tokens.size() < 2 || mask.size() != tokens.size() || !std::ranges::all_of(tokens, is_token)) {
    fail("{}: its tokens or its mask are damaged. Delete it, and collect again.", file.string());
  }
  return {file, {tokens.begin(), tokens.end()}, {mask.begin(), mask.end()}};
}

Tensor Sample::read_states(const DatasetInfo& info) const {
  return SafetensorsFile(file).floats("hidden_states", length() * info.states_per_token(),
                                      info.hidden_size);
}

void Sample::write(const DatasetInfo& info, const TensorWriter::RowSource& states) const {
  TensorWriter writer;
  writer.add_integers("token_ids", std::vector<int64_t>(tokens.begin(), tokens.end()));
  writer.add_floats("hidden_states", DType::bf16,
                    {length(), info.states_per_token(), info.hidden_size}, states);
  writer.add_flags("loss_mask", loss_mask);
  writer.write(file, {{"format", "pt"}});
}

Dataset Dataset::open(const fs::path& folder, const Checkpoint& target) {
  Dataset dataset{DatasetInfo::read(folder, target), {}};
  const std::vector<fs::path> files = Sample::files_in(folder);
  if (files.empty()) {
    fail("{} holds no sample yet. Run 'tandem draft collect' for longer.", folder.string());
  }
  for (const fs::path& file : files) {
    dataset.samples.push_back(Sample::read(file, target.info().vocab_size));
  }
  return dataset;
}

}  // namespace tandem::train
