#include "models/builder/weight_policy.h"

#include <fmt/core.h>

#include <array>
#include <set>

namespace tandem {
namespace {

// These roles gain most from each further bit. Together they take about 4.9 bits a weight, and make
// a third of the error that four bits everywhere would.
DType rotated_q4_for(Role role) {
  if (role == Role::values) return DType::rotated6;
  return role == Role::keys || role == Role::mlp_values ? DType::rotated5 : DType::rotated4;
}

}  // namespace

WeightPolicy::WeightPolicy(std::span<const WeightSpec> weights,
                           std::optional<WeightFormat> requested, const Pack& pack)
    : requested_(requested), keeps_file_types_(false), rotates_(pack.is_standard()) {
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
  const bool has_8_bits = format == WeightFormat::q8 || weight.role == Role::sensitive;
  if (!rotates_ || weight.place.columns % TANDEM_ROTATED_BLOCK != 0)
    return has_8_bits ? DType::q8_0 : DType::q4_0;
  return has_8_bits ? DType::rotated8 : rotated_q4_for(weight.role);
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
