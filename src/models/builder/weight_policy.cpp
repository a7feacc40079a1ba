#include "models/builder/weight_policy.h"

#include <fmt/core.h>

#include <array>
#include <set>

namespace tandem {

WeightPolicy::WeightPolicy(std::span<const WeightSpec> weights,
                           std::optional<WeightFormat> requested, bool is_encoder)
    : requested_(requested), keeps_file_types_(false), is_encoder_(is_encoder) {
  std::set<DType> types;
  for (const WeightSpec& weight : weights) {
    if (weight.is_matrix() && weight.place.rows > 1) types.insert(weight.place.type);
  }
  for (const DType type : types) {
    // MXFP4 is how experts were trained, and says nothing of what suits the other matrices.
    keeps_file_types_ |=
        is_quantized(type) && type != DType::mxfp4 && requested != WeightFormat::f32;
    file_types_ += fmt::format("{}{}", file_types_.empty() ? "" : ", ", dtype_name(type));
  }
}

DType WeightPolicy::type_for(const WeightSpec& weight) const {
  if (!weight.is_matrix()) return DType::f32;
  const DType stored = weight.place.type;
  if (keeps_file_types_ || (is_quantized(stored) && requested_ != WeightFormat::f32)) return stored;
  const WeightFormat format = requested_.value_or(WeightFormat::q8);
  if (format == WeightFormat::f32) return DType::f32;
  if (format == WeightFormat::bf16) return DType::bf16;
  if (weight.role == Role::precise) return stored;
  return format == WeightFormat::q8 || weight.role == Role::sensitive ? DType::q8_0 : DType::q4_0;
}

bool WeightPolicy::mixes(const WeightSpec& weight) const {
  return is_encoder_ && weight.role == Role::after_norm && is_quantized(type_for(weight)) &&
         !is_quantized(weight.place.type) && weight.place.columns % TANDEM_BLOCK == 0;
}

uint64_t WeightPolicy::bytes(std::span<const WeightSpec> weights) const {
  uint64_t total = 0;
  for (const WeightSpec& weight : weights) {
    total += weight.tensors() * weight.place.rows *
             loaded_row_bytes(type_for(weight), weight.place.columns);
  }
  return total;
}

std::string WeightPolicy::describe() const {
  if (keeps_file_types_) return fmt::format("the file's own {} weights", file_types_);
  constexpr std::array kNames{"f32", "bf16", "q8", "q4"};
  return fmt::format("{} weights ({}the file has {})",
                     kNames[static_cast<size_t>(requested_.value_or(WeightFormat::q8))],
                     requested_ ? "" : "the default; ", file_types_);
}

}  // namespace tandem
