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
  // The default is q8. A quantised file keeps its values whatever is `requested`, though f32 holds
  // them as floats. Matrices are rotated if `pack` and their width allow it.
  WeightPolicy(std::span<const WeightSpec> weights, std::optional<WeightFormat> requested,
               const Pack& pack);

  [[nodiscard]] DType type_for(const WeightSpec& weight) const;
  // About how much memory the weights take.
  [[nodiscard]] uint64_t bytes(std::span<const WeightSpec> weights) const;

  // Whether --weights asked for a rounding that the file's own quantisation overrules.
  [[nodiscard]] bool overruled() const { return keeps_file_types_ && requested_.has_value(); }

  // "q8 weights (the default; the file has BF16)"
  [[nodiscard]] std::string describe() const;

 private:
  std::optional<WeightFormat> requested_;
  bool keeps_file_types_ = true;
  bool rotates_ = false;
  std::string file_types_;
};

}  // namespace tandem
