#pragma once

#include <optional>
#include <span>
#include <string>

#include "models/builder/weight_source.h"

namespace tandem {

enum class WeightFormat : uint8_t { f32, bf16, q8, q4 };

// Decides the type in which each matrix is held.
class WeightPolicy {
 public:
  WeightPolicy() = default;  // Keeps the types of the file.
  // The default is q8. A quantised GGUF file keeps its values whatever is `requested`, and so do
  // the matrices of a safetensors file that a pack can hold exactly, though f32 holds them as
  // floats. The others are rotated if `pack` and their width allow it.
  WeightPolicy(std::span<const WeightSpec> weights, std::optional<WeightFormat> requested,
               const Pack& pack);

  [[nodiscard]] DType type_for(const WeightSpec& weight) const;
  // About how much memory the weights take, on the rank with the largest shards.
  [[nodiscard]] uint64_t bytes(std::span<const WeightSpec> weights, int ranks = 1) const;

  // Whether --weights asked for a rounding that the file's own quantisation overrules.
  [[nodiscard]] bool overruled() const { return keeps_file_types_ && requested_.has_value(); }

  // "q8 weights (the default; the file has BF16)"
  [[nodiscard]] std::string describe() const;

 private:
  // Returns the quantised type in which a matrix keeps the values of its file, if it does.
  [[nodiscard]] std::optional<DType> own_type(const WeightSpec& weight) const;

  std::optional<WeightFormat> requested_;
  bool keeps_file_types_ = true;
  bool keeps_experts_ = false;
  bool is_standard_ = true;  // Only packs with the standard numerics have every layout.
  std::string kept_types_;
  std::string converted_types_;
};

}  // namespace tandem
