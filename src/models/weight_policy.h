#pragma once

#include <optional>
#include <string>

#include "models/load_model.h"

namespace tandem {

// Decides the type in which each matrix of a checkpoint is held.
class WeightPolicy {
 public:
  WeightPolicy(const Checkpoint& checkpoint, std::optional<WeightFormat> requested);

  [[nodiscard]] DType type_for(const std::string& name, DType stored) const;

  // Whether --weights asked for a rounding that the file's own quantisation overrules.
  [[nodiscard]] bool overruled() const { return keeps_file_types_ && requested_.has_value(); }

  // "q8 weights (the default; the file has BF16)"
  [[nodiscard]] std::string describe() const;

 private:
  std::optional<WeightFormat> requested_;
  bool keeps_file_types_ = false;
  bool tied_ = true;
  std::string file_types_;
};

}  // namespace tandem
