#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "formats/direct_reads.h"
#include "formats/gguf_header.h"
#include "formats/tensor.h"
#include "formats/tensor_map.h"

namespace tandem {

// The mapped files that hold a model's weights. A Placement's `file` is an index into them.
class WeightFiles {
 public:
  // These map one more file, and return its header.
  TensorList add_safetensors(const std::filesystem::path& path);
  GgufHeader add_gguf(const std::filesystem::path& path);

  // Maps a folder's model.safetensors, or else the shards that its index names.
  std::vector<TensorList> add_folder(const std::filesystem::path& folder);

  // Returns the same files, from which read() copies by DirectReads.
  [[nodiscard]] WeightFiles read_directly() const;
  // Tells whether a file has been written to since it was opened.
  [[nodiscard]] bool have_changed() const;

  // The tensor keeps its file mapped. A view that moves or changes values makes a copy.
  [[nodiscard]] Tensor read(const Placement& place) const;
  // Reads an act-order matrix as its packing's exact type. Column i is then the file's
  // column_order[i], unless that is left empty because the two are the same.
  [[nodiscard]] Tensor read_sorted(Placement place, std::vector<int32_t>& column_order) const;
  // Compares two whole tensors of one shape, as they are stored.
  [[nodiscard]] bool differ(const Placement& a, const Placement& b) const;

 private:
  [[nodiscard]] std::shared_ptr<const std::byte> mapped(size_t index, uint64_t offset,
                                                        uint64_t bytes) const;
  [[nodiscard]] Tensor read_packed(const Placement& place,
                                   std::vector<int32_t>* column_order) const;

  [[nodiscard]] Tensor read_turned(const Placement& place) const;

  std::vector<std::shared_ptr<const MappedFile>> files_;
  std::shared_ptr<DirectReads> direct_;
};

}  // namespace tandem
