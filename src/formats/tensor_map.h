#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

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
};

struct ModelLayout {
  ModelSettings settings;
  std::map<std::string, Placement> tensors;
};

ModelLayout map_safetensors(ModelSettings settings, std::span<const TensorFile> files);

// `parts` are all those of a split file, in order.
ModelLayout map_gguf(std::vector<GgufHeader> parts);

}  // namespace tandem
