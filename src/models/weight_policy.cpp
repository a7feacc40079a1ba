#include "models/weight_policy.h"

#include <fmt/core.h>

#include <array>
#include <set>

namespace tandem {

WeightPolicy::WeightPolicy(const Checkpoint& checkpoint, std::optional<WeightFormat> requested)
    : requested_(requested) {
  std::set<DType> types;
  for (const Checkpoint::Entry& entry : checkpoint.entries()) {
    if (entry.rows > 1 && entry.columns > DeltaShape::kTaps) types.insert(entry.type);
    if (entry.name == "output.weight") tied_ = false;
  }
  for (const DType type : types) {
    // MXFP4 is how experts were trained, and says nothing of what suits the other matrices.
    keeps_file_types_ |=
        is_quantized(type) && type != DType::mxfp4 && requested != WeightFormat::f32;
    file_types_ += fmt::format("{}{}", file_types_.empty() ? "" : ", ", dtype_name(type));
  }
}

DType WeightPolicy::type_for(const std::string& name, DType stored) const {
  if (keeps_file_types_ || (is_quantized(stored) && requested_ != WeightFormat::f32)) return stored;
  const WeightFormat format = requested_.value_or(WeightFormat::q8);
  if (format == WeightFormat::f32) return DType::f32;
  if (format == WeightFormat::bf16) return DType::bf16;
  // A step reads one row of the positions, so rounding them would cost quality and gain no speed.
  if (name == "position_embd.weight" || name == "token_types.weight") return stored;
  if (name.starts_with("cls.")) return stored;  // It reads one row of a text.
  // A router is small, and rounding it would change which experts run.
  if (name.find(".ffn_gate_inp") != std::string::npos) return stored;
  // The output matrix and a recurrent layer's gates suffer most from 4 bits.
  if (name.ends_with("ssm_alpha.weight") || name.ends_with("ssm_beta.weight")) return DType::q8_0;
  const bool is_output = name == "output.weight" || (tied_ && name == "token_embd.weight");
  return format == WeightFormat::q8 || is_output ? DType::q8_0 : DType::q4_0;
}

std::string WeightPolicy::describe() const {
  if (keeps_file_types_) return fmt::format("the file's own {} weights", file_types_);
  constexpr std::array kNames{"f32", "bf16", "q8", "q4"};
  return fmt::format("{} weights ({}the file has {})",
                     kNames[static_cast<size_t>(requested_.value_or(WeightFormat::q8))],
                     requested_ ? "" : "the default; ", file_types_);
}

}  // namespace tandem
