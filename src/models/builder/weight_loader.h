#pragma once

#include "formats/weight_files.h"
#include "models/builder/weight_policy.h"

namespace tandem {

// Reads each weight from its file into a store. A value that is not finite is an Error.
class WeightLoader final : public WeightSource {
 public:
  // `files` and `store` outlive this.
  WeightLoader(const WeightFiles& files, WeightPolicy policy, WeightStore& store)
      : files_(files), policy_(std::move(policy)), store_(store) {}

  Linear matrix(const WeightSpec& spec) override;
  const Vector& vector(const WeightSpec& spec) override;
  const Vector& constant(std::span<const float> values) override {
    return store_.add_vector(values);
  }
  std::vector<float> values(const WeightSpec& spec) override;
  bool differ(const Placement& a, const Placement& b) override { return files_.differ(a, b); }

 private:
  const WeightFiles& files_;
  WeightPolicy policy_;
  WeightStore& store_;
};

}  // namespace tandem
