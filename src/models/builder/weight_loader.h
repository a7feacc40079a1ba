#pragma once

#include "formats/weight_files.h"
#include "models/builder/weight_policy.h"
#include "runtime/graph/adapter.h"

namespace tandem {

// Reads each weight from its file into a store. A value that is not finite is an Error.
class WeightLoader final : public WeightSource {
 public:
  // `files` and `store` outlive this. A layer with more experts than `expert_slots`, if that is
  // above 0, gets room for only so many.
  WeightLoader(const WeightFiles& files, WeightPolicy policy, WeightStore& store,
               int expert_slots = 0)
      : files_(files),
        direct_(std::make_shared<WeightFiles>(files.read_directly())),
        policy_(std::move(policy)),
        store_(store),
        expert_slots_(expert_slots) {}

  Linear matrix(const WeightSpec& spec) override;
  const Vector& vector(const WeightSpec& spec) override;
  const Vector& constant(std::span<const float> values) override {
    return store_.add_vector(values);
  }
  std::vector<float> values(const WeightSpec& spec) override;
  bool differ(const Placement& a, const Placement& b) override { return files_.differ(a, b); }
  std::optional<WeightFiles> files() override { return *direct_; }

  // Lets adapters add to each matrix that `graph` only multiplies by, as its file has it.
  std::vector<AdapterSlot> open_to_adapters(const Graph& graph);

 private:
  struct Loaded {
    Weight* weight;
    AdapterSlot slot;
  };

  const WeightFiles& files_;
  std::shared_ptr<const WeightFiles> direct_;
  WeightPolicy policy_;
  WeightStore& store_;
  int expert_slots_;
  std::vector<Loaded> loaded_;
};

}  // namespace tandem
