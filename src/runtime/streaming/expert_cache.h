#pragma once

#include "runtime/exec/model.h"
#include "runtime/streaming/expert_reader.h"

namespace tandem {

// Runs one layer's experts, of which only some are in memory.
//
// A step's experts run in ascending order, in waves, so their sum has the bits that it has when all
// are in memory. Reads go ahead of the arithmetic. An expert that is read takes the slot of the one
// that has been used least of late.
class ExpertCache final : public HostOp {
 public:
  // Fills the slots with the first experts. The arguments outlive it.
  ExpertCache(const Node& node, WeightStore& store, ExpertReader& reader, ExpertReads& counts);

  // The op's vector 3.
  [[nodiscard]] const Vector& wave() const { return wave_; }

  [[nodiscard]] bool has_kernel() const override { return true; }
  void run(const Call& call) override;

 private:
  static constexpr int kNone = -1;
  class ReadAhead;

  std::vector<int> count_uses(const Call& call);
  [[nodiscard]] int least_used_slot(std::span<const int> kept) const;
  void evict(int slot);
  void load(ReadAhead& reads, int expert, int slot);

  std::vector<const Weight*> weights_;
  WeightStore& store_;
  ExpertReader& reader_;
  ExpertReads& counts_;
  std::vector<int> slot_by_expert_;
  std::vector<int> expert_by_slot_;
  std::vector<float> uses_;  // For each expert, fading with every token.
  const Vector& wave_;
};

}  // namespace tandem
