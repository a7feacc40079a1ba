#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/mapped_file.h"
#include "formats/stored_tensor.h"
#include "formats/tensor.h"
#include "json/value.h"

// Reads and writes safetensors files that hold no model's weights, such as a draft's data and a
// trainer's state.
namespace tandem {

// A tensor that is absent, or of another shape or kind than the one asked for, is an Error.
class SafetensorsFile {
 public:
  // `cure` replaces the advice to download a damaged file again.
  explicit SafetensorsFile(const std::filesystem::path& path, std::string_view cure = "");

  [[nodiscard]] bool has(const std::string& name) const;
  // The last axis gives the columns, and the others together the rows.
  [[nodiscard]] Tensor floats(const std::string& name, int64_t rows, int64_t columns) const;
  [[nodiscard]] std::vector<int64_t> integers(const std::string& name) const;  // Reads I64 or BOOL.
  [[nodiscard]] JsonValue metadata() const;

 private:
  [[nodiscard]] const StoredTensor& find(const std::string& name) const;
  [[nodiscard]] Tensor mapped(const StoredTensor& stored, int64_t rows, int64_t columns) const;

  std::shared_ptr<const MappedFile> file_;
  std::vector<StoredTensor> tensors_;
};

class TensorWriter {
 public:
  // Fills one row of the last axis. It is called during write(), so no tensor is held whole.
  using RowSource = std::function<void(int64_t row, std::span<float> out)>;

  // `type` is f32 or bf16.
  void add_floats(std::string name, DType type, std::vector<int64_t> shape, RowSource source);
  void add_integers(std::string name, std::span<const int64_t> values);
  void add_flags(std::string name, std::span<const uint8_t> flags);

  // Replaces the file atomically.
  void write(const std::filesystem::path& path,
             const std::map<std::string, std::string>& metadata) const;

 private:
  struct Entry {
    StoredTensor tensor;
    RowSource source;              // Supplies a tensor of floats.
    std::vector<std::byte> bytes;  // Holds a tensor of any other type.
  };

  void add_bytes(std::string name, std::string type, size_t count,
                 std::span<const std::byte> bytes);

  std::vector<Entry> entries_;
};

}  // namespace tandem
