#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/architectures.h"
#include "formats/gguf_header.h"
#include "formats/settings.h"
#include "formats/stored_tensor.h"

// Matches the tensors that files list against those that a configuration calls for. Only headers
// are needed, so a model can be checked before it is downloaded.
namespace tandem {

struct TensorFile {
  std::string name;
  std::vector<StoredTensor> tensors;
};

// Where a tensor of Checkpoint's lies.
struct Placement {
  std::string stored_name;
  size_t file = 0;
  uint64_t offset = 0;
  DType type = DType::f32;
  int64_t rows = 0;
  int64_t columns = 0;
  // Above 0, the file holds the transpose, and this many values lead from a column to the next.
  int64_t column_stride = 0;
  int interleaved_head = 0;
  bool is_vector = false;  // Its one row is the outputs, which a matrix has a row each for.
  // Above 0, the file has the outputs in runs of this many, each followed by a run of others.
  int64_t run = 0;
  Stored stored = Stored::same;
  // transformers keeps MXFP4's exponents apart from its codes.
  struct Exponents {
    size_t file;
    uint64_t offset;
  };
  std::optional<Exponents> exponents = std::nullopt;

  [[nodiscard]] int64_t outputs() const { return is_vector ? columns : rows; }
  // The index in the file, counted from `offset`.
  [[nodiscard]] int64_t stored_output(int64_t output) const {
    return run == 0 ? output : output + output / run * run;
  }
  // From `offset` to the end of its last value.
  [[nodiscard]] uint64_t extent() const;
  // `count` outputs from the one at `first` in the file, in runs if `in_runs_of` is not 0.
  [[nodiscard]] Placement part(int64_t first, int64_t count, int64_t in_runs_of = 0) const;
};

struct ModelLayout {
  ModelSettings settings;
  std::map<std::string, Placement> tensors;
};

ModelLayout map_safetensors(ModelSettings settings, std::span<const TensorFile> files);

// `parts` are all those of a split file, in order.
ModelLayout map_gguf(std::vector<GgufHeader> parts);

}  // namespace tandem
