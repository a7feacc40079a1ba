#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "formats/packing.h"
#include "formats/placement.h"

namespace tandem {

// Puts the rows of a quantised safetensors matrix together from its tensors.
class PackedRows {
 public:
  using Bytes = std::shared_ptr<const std::byte>;
  using Mapper = std::function<Bytes(size_t file, uint64_t offset, uint64_t bytes)>;

  // `place` has a packing. Groups of columns that do not fit it are an Error.
  PackedRows(Placement place, const Mapper& map, const std::string& file_name);

  // Writes one of the placement's rows, as the placement's type. Any thread may call it.
  void write(int64_t row, std::byte* out) const;

  // Lists the columns by group, or is empty if that is their order in the file.
  [[nodiscard]] const std::vector<int32_t>& column_order() const { return column_order_; }

 private:
  // A tensor's shares for the matrices that the placement has rows of.
  struct Shares {
    Bytes data;
    uint64_t stride = 0;
  };
  // One row of one of those matrices.
  struct Row {
    const std::byte* codes;
    const std::byte* scales;
    const std::byte* zeros;
    float global_scale;
    int64_t index;
  };

  void read_column_groups(const std::byte* stored, const std::string& file_name);
  [[nodiscard]] int64_t scale_index(const Row& row, int64_t group) const;
  [[nodiscard]] float number_at(const std::byte* numbers, int64_t index) const;
  [[nodiscard]] int zero_point(const Row& row, int64_t group) const;
  void read_codes(const Row& row, uint8_t* codes) const;

  void write_floats(const Row& row, const uint8_t* codes, std::byte* out) const;
  void write_affine(const Row& row, const uint8_t* codes, std::byte* out) const;
  void write_nvfp4(const Row& row, const uint8_t* codes, std::byte* out) const;
  void write_mxfp4(const Row& row, const uint8_t* codes, std::byte* out) const;

  Placement place_;
  const Packing& packing_;  // `place_` keeps it.
  int64_t first_matrix_ = 0;
  int64_t skipped_rows_ = 0;  // The shares start after this many.
  Shares
      codes_;  // For AWQ and GPTQ this is a transposed copy, in which a row's words are adjacent.
  Shares scales_;
  Shares zeros_;
  Shares global_scales_;
  std::vector<int32_t> column_order_;
};

}  // namespace tandem
