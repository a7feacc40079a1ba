#pragma once

#include <deque>
#include <map>

#include "models/builder/weight_source.h"

namespace tandem {

// Weights that have a shape and no values, so that a model is recorded from its headers alone.
class Placeholders final : public WeightSource {
 public:
  Linear matrix(const WeightSpec& spec) override;
  const Vector& vector(const WeightSpec& spec) override;
  const Vector& constant(std::span<const float> values) override;

  // Says what a node's weight or vector stands for: a tensor's name, or a constant's hash.
  [[nodiscard]] const std::string& label(const void* operand) const { return labels_.at(operand); }

 private:
  const Vector& add_vector(int64_t size, std::string label);

  std::deque<Weight> matrices_;
  std::deque<Vector> vectors_;
  std::map<const void*, std::string> labels_;
};

}  // namespace tandem
