#pragma once

#include <array>
#include <memory>

#include "runtime/exec/model.h"
#include "runtime/exec/plan.h"

namespace tandem {

// Wraps a model, and replays a plan for each batch that has one. Every other batch, and every
// query, goes to the model itself. On a GPU only a step that is one graph launch counts as
// replayed.
class ReplayModel final : public Model {
 public:
  ReplayModel(std::unique_ptr<Model> inner, Device device)
      : inner_(std::move(inner)), device_(std::move(device)) {}

  // Captures the plan for batches of up to `max_rows` rows that ask for `output`.
  const Plan& capture(Capability output, int max_rows);

  [[nodiscard]] std::string_view kind() const override { return "ReplayModel"; }
  [[nodiscard]] const ModelInfo& info() const override { return inner_->info(); }
  [[nodiscard]] const StateLayout& state_layout() const override { return inner_->state_layout(); }
  [[nodiscard]] bool supports(Capability capability) const override {
    return inner_->supports(capability);
  }
  [[nodiscard]] StepCounts steps() const override {
    return {inner_->steps().eager + planned_.eager, planned_.replayed};
  }
  [[nodiscard]] ExpertReads expert_reads() const override { return inner_->expert_reads(); }
  [[nodiscard]] bool has_lost_files() const override { return inner_->has_lost_files(); }
  [[nodiscard]] std::chrono::steady_clock::time_point last_read() const override {
    return inner_->last_read();
  }
  [[nodiscard]] const Graph& graph() const override { return inner_->graph(); }
  [[nodiscard]] const Graph* head() const override { return inner_->head(); }
  [[nodiscard]] std::span<const AdapterSlot> adapter_slots() const override {
    return inner_->adapter_slots();
  }
  [[nodiscard]] std::string describe() const override { return inner_->describe(); }

  Rows forward(const Batch& batch, Capability output) override;
  [[nodiscard]] std::span<const Rows> taps() const override {
    return last_plan_ != nullptr ? last_plan_->taps() : inner_->taps();
  }

 private:
  std::unique_ptr<Model> inner_;
  Device device_;
  std::array<std::unique_ptr<Plan>, kCapabilities> plans_;
  const Plan* last_plan_ = nullptr;  // Null after an eager step.
  StepCounts planned_;
};

}  // namespace tandem
