#include "formats/weight_files.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "base/files.h"
#include "base/portable_math.h"
#include "formats/packed_rows.h"
#include "formats/safetensors.h"

namespace tandem {
namespace {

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

void gather(const std::byte* source, const Placement& place, std::byte* target) {
  if (place.column_stride > 0) {
    (place.type == DType::f32 ? transpose<4> : transpose<2>)(source, place, target);
    return;
  }
  const size_t bytes = place.rows * row_bytes(place.type, place.columns) / place.outputs();
  for (int64_t i = 0; i < place.outputs(); ++i) {
    const int64_t stored = place.stored_output(interleaved_index(i, place.interleaved_head));
    std::copy_n(source + stored * bytes, bytes, target + i * bytes);
  }
}

void change_values(Placement::Values change, Tensor& tensor) {
  const auto values = std::make_shared<std::vector<float>>(tensor.columns);
  decode_row(tensor.type, tensor.data.get(), *values);
  for (float& value : *values) {
    if (change == Placement::Values::plus_one) {
      value += 1;
    } else if (change == Placement::Values::finite) {
      value = std::clamp(value, -FLT_MAX, FLT_MAX);
    } else if (std::isfinite(value)) {
      value = static_cast<float>(-portable::exp(std::clamp(value, -80.0F, 80.0F)));
    }
  }
  tensor.type = DType::f32;
  tensor.data = {values, reinterpret_cast<const std::byte*>(values->data())};
}

}  // namespace

TensorList WeightFiles::add_safetensors(const std::filesystem::path& path) {
  files_.push_back(std::make_shared<MappedFile>(path));
  return {path.string(), parse_safetensors(files_.back()->bytes(), path.string())};
}

GgufHeader WeightFiles::add_gguf(const std::filesystem::path& path) {
  files_.push_back(std::make_shared<MappedFile>(path));
  const std::span<const std::byte> bytes = files_.back()->bytes();
  return *parse_gguf_header(bytes, path.string(), bytes.size());
}

std::vector<TensorList> WeightFiles::add_folder(const std::filesystem::path& folder) {
  std::vector<std::string> names{std::string(kSafetensorsFile)};
  if (!is_listed(folder / kSafetensorsFile) && is_listed(folder / kSafetensorsIndex))
    names = read_shard_names(folder / kSafetensorsIndex);
  std::vector<TensorList> lists;
  lists.reserve(names.size());
  for (const std::string& name : names) lists.push_back(add_safetensors(folder / name));
  return lists;
}

Tensor WeightFiles::read_packed(const Placement& place, std::vector<int32_t>* column_order) const {
  const std::filesystem::path& path = files_[place.file]->path();
  const auto rows = std::make_shared<const PackedRows>(
      place, std::bind_front(&WeightFiles::mapped, this), path.string());
  if (column_order != nullptr) *column_order = rows->column_order();
  return {.name = place.stored_name,
          .file = path,
          .type = place.type,
          .rows = place.rows,
          .columns = place.columns,
          .data = nullptr,
          .write_row = [rows](int64_t index, std::byte* out) { rows->write(index, out); }};
}

Tensor WeightFiles::read_sorted(Placement place, std::vector<int32_t>& column_order) const {
  place.type = *place.packing->exact_type;
  return read_packed(place, &column_order);
}

Tensor WeightFiles::read_turned(const Placement& place) const {
  const Tensor source = read(*place.turned);
  const auto values = std::make_shared<std::vector<float>>(place.rows * place.columns);
  std::vector<float> row(source.columns);
  for (int64_t index = 0; index < source.rows; ++index) {
    decode_row(source.type, source.row(index), row);
    float* out = values->data() + index / place.columns * source.columns * place.columns +
                 index % place.columns;
    for (int64_t column = 0; column < source.columns; ++column)
      out[column * place.columns] = row[column];
  }
  return {source.name, source.file,   DType::f32,
          place.rows,  place.columns, {values, reinterpret_cast<const std::byte*>(values->data())}};
}

WeightFiles WeightFiles::read_directly() const {
  WeightFiles copy = *this;
  copy.direct_ = std::make_shared<DirectReads>();
  return copy;
}

bool WeightFiles::have_changed() const {
  return std::ranges::any_of(files_, &MappedFile::has_changed);
}

Tensor WeightFiles::read(const Placement& place) const {
  if (place.turned) return read_turned(place);
  if (place.packing) return read_packed(place, nullptr);
  Tensor tensor{place.stored_name,
                files_[place.file]->path(),
                place.type,
                place.rows,
                place.columns,
                mapped(place.file, place.offset, place.extent()),
                place.interleaved_head};
  // Tensor::row can undo the interleaving of whole rows. Anything else needs a copy.
  if (place.column_stride > 0 || place.run > 0 || place.order ||
      (place.interleaved_head > 0 && place.is_vector)) {
    const auto copy =
        std::make_shared<std::vector<std::byte>>(place.rows * row_bytes(place.type, place.columns));
    gather(tensor.data.get(), place, copy->data());
    tensor.data = {copy, copy->data()};
    tensor.interleaved_head = 0;
  }
  if (place.values != Placement::Values::stored) change_values(place.values, tensor);
  return tensor;
}

bool WeightFiles::differ(const Placement& a, const Placement& b) const {
  if (a.type != b.type) return true;
  const Tensor first = read(a);
  const Tensor second = read(b);
  std::vector<std::byte> kept(row_bytes(a.type, a.columns));
  for (int64_t row = 0; row < a.rows; ++row) {
    std::memcpy(kept.data(), first.row(row), kept.size());
    if (std::memcmp(kept.data(), second.row(row), kept.size()) != 0) return true;
  }
  return false;
}

std::shared_ptr<const std::byte> WeightFiles::mapped(size_t index, uint64_t offset,
                                                     uint64_t bytes) const {
  if (direct_) return direct_->read(*files_[index], offset, bytes);
  return MappedFile::lend(files_[index], offset, bytes);
}

}  // namespace tandem
