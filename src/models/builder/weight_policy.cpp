#include "models/builder/weight_policy.h"

#include <fmt/format.h>

#include <array>
#include <set>

#include "formats/packing.h"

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
    : requested_(requested), keeps_file_types_(false), is_standard_(pack.is_standard()) {
  for (const WeightSpec& weight : weights) {
    const DType type = weight.place.type;
    // MXFP4 is how experts were trained, and says nothing of what suits the other matrices. Nor
    // does a safetensors file, whose quantiser just passed over some.
    keeps_file_types_ |= is_quantized(type) && type != DType::mxfp4 && !weight.place.packing &&
                         requested != WeightFormat::f32;
    keeps_experts_ |= weight.experts > 0 && own_type(weight);
  }
  // The names are in the order of GGUF's numbers, and then come those of packings.
  std::set<std::pair<int, std::string>> types[2];
  for (const WeightSpec& weight : weights) {
    if (!weight.is_matrix() || weight.place.rows == 1 || weight.place.turned) continue;
    if (weight.place.packing && weight.role == Role::precise) continue;
    const bool is_kept = keeps_file_types_ || own_type(weight);
    // Experts may differ from each other only if they are converted.
    for (int index = 0; index < (is_kept ? 1 : weight.tensors()); ++index) {
      const Placement place = weight.place_of(index);
      const int rank = place.packing ? 256 : static_cast<int>(place.type);
      const std::string_view name = place.packing ? place.packing->name : dtype_name(place.type);
      types[is_kept ? 0 : 1].emplace(rank, name);
    }
  }
  const auto joined = [](const auto& ranked) {
    std::string text;
    for (const auto& [rank, name] : ranked) text += (text.empty() ? "" : ", ") + name;
    return text;
  };
  kept_types_ = joined(types[0]);
  converted_types_ = joined(types[1]);
}

std::optional<DType> WeightPolicy::own_type(const WeightSpec& weight) const {
  if (requested_ == WeightFormat::f32) return std::nullopt;
  const Packing* packing = weight.place.packing.get();
  if (packing == nullptr)
    return is_quantized(weight.place.type) ? std::optional(weight.place.type) : std::nullopt;
  const std::optional<DType> type = packing->exact_type;
  // Floats hold a router's values too, and do not round its input.
  if (weight.role == Role::precise || (!is_standard_ && type != DType::mxfp4)) return std::nullopt;
  // Sorted columns need their inputs sorted, which only a layer's plain matmul arranges.
  if (packing->act_order &&
      (weight.experts > 0 || weight.heads > 1 || !weight.name.starts_with("blk.")))
    return std::nullopt;
  for (int index = 1; index < weight.experts; ++index) {
    if (weight.expert(index).type != type) return std::nullopt;
  }
  return type;
}

DType WeightPolicy::type_for(const WeightSpec& weight) const {
  if (!weight.is_matrix()) return DType::f32;
  const DType stored = weight.place.type;
  if (keeps_file_types_ && !weight.place.turned) return stored;
  if (const std::optional<DType> own = own_type(weight)) return *own;
  const WeightFormat format = requested_.value_or(WeightFormat::q8);
  if (format == WeightFormat::f32 || (weight.role == Role::precise && weight.place.packing))
    return DType::f32;
  if (format == WeightFormat::bf16) return DType::bf16;
  if (weight.role == Role::precise) return stored;
  const bool has_8_bits = format == WeightFormat::q8 || weight.role == Role::sensitive;
  // The experts' gate and up share one input, which is not rotated for a type of the file's own.
  const bool shares_plain_input = weight.experts > 0 && keeps_experts_;
  if (!is_standard_ || shares_plain_input || weight.place.columns % TANDEM_ROTATED_BLOCK != 0)
    return has_8_bits ? DType::q8_0 : DType::q4_0;
  return has_8_bits ? DType::rotated8 : rotated_q4_for(weight.role);
}

uint64_t WeightPolicy::bytes(std::span<const WeightSpec> weights, int ranks) const {
  uint64_t total = 0;
  for (const WeightSpec& weight : weights) {
    if (weight.role == Role::table) continue;
    int64_t rows = weight.place.rows;
    if (weight.is_matrix() && weight.role != Role::precise) {
      const int64_t unit = shard_unit(rows, weight.heads);
      rows = std::min(rows, round_up(rows, unit * ranks) / ranks);
    }
    total += weight.tensors() * rows *
             loaded_row_bytes(type_for(weight), weight.place.columns, is_standard_);
  }
  return total;
}

std::string WeightPolicy::describe() const {
  constexpr std::array kNames{"f32", "bf16", "q8", "q4"};
  const char* format = kNames[static_cast<size_t>(requested_.value_or(WeightFormat::q8))];
  if (kept_types_.empty()) {
    return fmt::format("{} weights ({}the file has {})", format, requested_ ? "" : "the default; ",
                       converted_types_);
  }
  if (converted_types_.empty()) return fmt::format("the file's own {} weights", kept_types_);
  return fmt::format("the file's own {} weights, with {}{} for its {}", kept_types_, format,
                     requested_ ? "" : " (the default)", converted_types_);
}

}  // namespace tandem
