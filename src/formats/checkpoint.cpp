#include "formats/checkpoint.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/mapped_file.h"
#include "base/portable_math.h"
#include "formats/pipeline_files.h"
#include "formats/safetensors.h"
#include "formats/tensor_map.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

using MappedFiles = std::vector<std::shared_ptr<const MappedFile>>;

// Where a file that interleaves rotary halves keeps what transformers has at `index`.
int64_t interleaved_index(int64_t index, int head) {
  if (head == 0) return index;
  const int64_t within = index % head;
  const int half = head / 2;
  return index - within + (within < half ? 2 * within : 2 * (within - half) + 1);
}

template <size_t kValueBytes>
void transpose(const std::byte* source, const Placement& place, std::byte* target) {
  // Tiles keep both the reads and the writes within a few cache lines.
  constexpr int64_t kTile = 16;
  const int64_t rows = place.rows;
  const int64_t columns = place.columns;
  const int64_t stride = place.column_stride;
  for (int64_t top = 0; top < rows; top += kTile) {
    for (int64_t left = 0; left < columns; left += kTile) {
      for (int64_t row = top; row < std::min(top + kTile, rows); ++row) {
        for (int64_t column = left; column < std::min(left + kTile, columns); ++column) {
          std::memcpy(target + (row * columns + column) * kValueBytes,
                      source + (column * stride + place.stored_output(row)) * kValueBytes,
                      kValueBytes);
        }
      }
    }
  }
}

// transformers has a block's codes in order, two to a byte. GGUF pairs each with the 16th after it.
void join_mxfp4(const std::byte* codes, const std::byte* exponents, const Placement& place,
                std::byte* target) {
  const int64_t blocks = place.columns / block_values(DType::mxfp4);
  for (int64_t row = 0; row < place.rows; ++row) {
    const int64_t first = place.stored_output(row) * blocks;
    for (int64_t block = first; block < first + blocks; ++block) {
      *target++ = exponents[block];
      for (const std::byte* pair = codes + 16 * block; pair < codes + 16 * block + 8; ++pair) {
        *target++ = (pair[0] & std::byte{0x0F}) | pair[8] << 4;
        *target++ = pair[0] >> 4 | (pair[8] & std::byte{0xF0});
      }
    }
  }
}

// Gives a vector the values that GGUF would have.
void restore_values(Stored stored, Tensor& tensor) {
  const auto values = std::make_shared<std::vector<float>>(tensor.columns);
  decode_row(tensor.type, tensor.data.get(), *values);
  for (float& value : *values) {
    if (stored == Stored::less_one) {
      value += 1;
    } else if (std::isfinite(value)) {
      value = static_cast<float>(-portable::exp(std::clamp(value, -80.0F, 80.0F)));
    }
  }
  tensor.type = DType::f32;
  tensor.data = {values, reinterpret_cast<const std::byte*>(values->data())};
}

class MappedCheckpoint final : public Checkpoint {
 public:
  MappedCheckpoint(ModelLayout layout, MappedFiles files)
      : layout_(std::move(layout)), files_(std::move(files)) {}

  const ModelConfig& config() const override { return layout_.settings.config; }

  const GenerationDefaults& generation_defaults() const override {
    return layout_.settings.generation;
  }

  std::vector<Entry> entries() const override {
    std::vector<Entry> entries;
    entries.reserve(layout_.tensors.size());
    for (const auto& [name, place] : layout_.tensors) {
      if (!said_to_be_tied(name)) entries.push_back({name, place.type, place.rows, place.columns});
    }
    return entries;
  }

  // As in transformers, a stored output that differs from the embedding unties them. Comparing
  // reads both, so it waits until someone asks.
  bool has(const std::string& name) const override {
    return layout_.tensors.contains(name) && !(said_to_be_tied(name) && output_copies_embedding());
  }

  Tensor read(const std::string& name) const override {
    if (!layout_.tensors.contains(name)) {
      fail("{}: the model has no tensor '{}'.", layout_.settings.file_name, name);
    }
    const Placement& place = layout_.tensors.at(name);
    Tensor tensor{
        place.stored_name, files_[place.file]->path(), place.type, place.rows, place.columns,
        mapped(place),     place.interleaved_head};
    // Tensor::row can undo the interleaving of whole rows. Anything else needs a copy.
    if (place.column_stride > 0 || place.run > 0 || place.exponents ||
        (place.interleaved_head > 0 && place.is_vector)) {
      const auto copy = std::make_shared<std::vector<std::byte>>(stored_bytes(place));
      gather(tensor.data.get(), place, copy->data());
      tensor.data = {copy, copy->data()};
      tensor.interleaved_head = 0;
    }
    if (place.stored == Stored::less_one || place.stored == Stored::log_of_negative) {
      restore_values(place.stored, tensor);
    }
    return tensor;
  }

 private:
  static size_t stored_bytes(const Placement& place) {
    return place.rows * row_bytes(place.type, place.columns);
  }

  void gather(const std::byte* source, const Placement& place, std::byte* target) const {
    if (place.exponents) {
      const auto [file, offset] = *place.exponents;
      join_mxfp4(source, mapped(file, offset, place.extent() / 16).get(), place, target);
    } else if (place.column_stride > 0) {
      (place.type == DType::f32 ? transpose<4> : transpose<2>)(source, place, target);
    } else {
      const size_t bytes = stored_bytes(place) / place.outputs();
      for (int64_t i = 0; i < place.outputs(); ++i) {
        const int64_t stored = place.stored_output(interleaved_index(i, place.interleaved_head));
        std::copy_n(source + stored * bytes, bytes, target + i * bytes);
      }
    }
  }

  std::shared_ptr<const std::byte> mapped(size_t index, uint64_t offset, uint64_t bytes) const {
    const std::shared_ptr<const MappedFile>& file = files_[index];
    file->check_unchanged();
    const std::span<const std::byte> range = file->bytes().subspan(offset, bytes);
    return {range.data(), [file, range](const std::byte*) { file->release(range); }};
  }

  std::shared_ptr<const std::byte> mapped(const Placement& place) const {
    return mapped(place.file, place.offset, place.extent());
  }

  bool said_to_be_tied(const std::string& name) const {
    return layout_.settings.tied == true && name == "output.weight";
  }

  bool output_copies_embedding() const {
    const Placement& output = layout_.tensors.at("output.weight");
    const Placement& embedding = layout_.tensors.at("token_embd.weight");
    return output.type == embedding.type &&
           std::memcmp(mapped(output).get(), mapped(embedding).get(), stored_bytes(output)) == 0;
  }

  ModelLayout layout_;
  MappedFiles files_;
};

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
  if (is_listed(folder / "adapter_config.json")) {
    fail("{}: LoRA adapters are not supported. Merge the adapter into its model.",
         (folder / "adapter_config.json").string());
  }
  if (pipeline::is_at(folder)) {
    fail("{} is an image model. Use it with 'tandem image' or 'tandem serve'.", folder.string());
  }
  if (!is_listed(folder / "config.json")) fail_without(folder, "config.json");
  const auto other_file = [&](std::string_view name) {
    return is_listed(folder / name) ? std::optional(JsonValue::read(folder / name)) : std::nullopt;
  };
  ModelSettings settings = settings_from_json(JsonValue::read(folder / "config.json"),
                                              other_file("generation_config.json"), other_file);

  std::vector<std::string> names{std::string(kSafetensorsFile)};
  if (!is_listed(folder / kSafetensorsFile)) {
    if (!is_listed(folder / kSafetensorsIndex)) fail_without(folder, kSafetensorsFile);
    names = shard_names(JsonValue::read(folder / kSafetensorsIndex));
  }
  MappedFiles files;
  std::vector<TensorFile> listed;
  for (const std::string& name : names) {
    const std::string path = folder / name;
    files.push_back(std::make_shared<MappedFile>(path));
    listed.push_back({path, parse_safetensors(files.back()->bytes(), path)});
  }
  return std::make_unique<MappedCheckpoint>(map_safetensors(std::move(settings), listed),
                                            std::move(files));
}

std::unique_ptr<Checkpoint> open_gguf(const fs::path& path) {
  MappedFiles files;
  std::vector<GgufHeader> parts;
  for (const std::string& name : gguf_part_names(path.string())) {
    files.push_back(std::make_shared<MappedFile>(name));
    const std::span<const std::byte> bytes = files.back()->bytes();
    parts.push_back(*parse_gguf_header(bytes, name, bytes.size()));
  }
  return std::make_unique<MappedCheckpoint>(map_gguf(std::move(parts)), std::move(files));
}

}  // namespace

const std::byte* Tensor::row(int64_t index) const {
  return data.get() + interleaved_index(index, interleaved_head) * row_bytes(type, columns);
}

std::unique_ptr<Checkpoint> Checkpoint::open(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return open_folder(path);
  if (path.extension() == ".safetensors" || path.extension() == ".json") {
    fail("{}: this is one file of a model. Name the folder that holds it.", path.string());
  }
  return open_gguf(path);
}

}  // namespace tandem
