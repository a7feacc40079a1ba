#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "formats/dtype.h"
#include "formats/model_config.h"

namespace tandem {

// A matrix of `rows` outputs by `columns` inputs; a vector is one row. When the last copy goes,
// the file pages behind it stop counting as resident memory.
struct Tensor {
  std::string name;  // As the file spells it, for messages.
  std::filesystem::path file;
  DType type = DType::f32;
  int64_t rows = 0;
  int64_t columns = 0;
  std::shared_ptr<const std::byte> data;
  // Above 0, the file interleaves the two rotary halves of each head of this many rows.
  int interleaved_head = 0;

  // Row `index` in transformers' order.
  [[nodiscard]] const std::byte* row(int64_t index) const;
};

// A model's files, mapped to one description. Tensors go by their GGUF names
// ("blk.0.attn_q.weight") in every format, and GPT-2's fused "attn_qkv" is offered as the three
// tensors "attn_q", "attn_k" and "attn_v". Qwen3.5's "attn_q" gives up its gates as "attn_gate",
// and each expert has tensors of its own ("blk.0.ffn_up.7.weight"). A tied model has no
// "output.weight".
//
// Opening checks that the tensors are exactly those that the configuration calls for, in the right
// shapes, so an optional tensor (a bias) is to be used whenever it is there.
class Checkpoint {
 public:
  // `path` is a folder in transformers' layout, or a GGUF file (any part of a split one).
  static std::unique_ptr<Checkpoint> open(const std::filesystem::path& path);

  struct Entry {
    std::string name;
    DType type;
    int64_t rows;
    int64_t columns;
  };

  virtual ~Checkpoint() = default;

  [[nodiscard]] virtual const ModelConfig& config() const = 0;
  [[nodiscard]] virtual const GenerationDefaults& generation_defaults() const = 0;
  // From the headers alone, so without a stored output that the configuration says is tied.
  [[nodiscard]] virtual std::vector<Entry> entries() const = 0;
  [[nodiscard]] virtual bool has(const std::string& name) const = 0;
  [[nodiscard]] virtual Tensor read(const std::string& name) const = 0;
};

}  // namespace tandem
