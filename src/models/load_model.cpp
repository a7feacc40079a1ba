#include "models/load_model.h"

#include <algorithm>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/log.h"
#include "models/architectures.h"
#include "runtime/exec/eager.h"

namespace tandem {
namespace {

const ForwardPass& find_forward_pass(const std::string& name) {
  const auto* found = std::ranges::find(kArchitectures, name, &ForwardPass::name);
  if (found == kArchitectures.end()) fail("the architecture '{}' is not supported.", name);
  return *found;
}

std::string format_count(double count) {
  if (count >= 1e9) return fmt::format("{:.1f}B", count / 1e9);
  return count >= 1e6 ? fmt::format("{:.0f}M", count / 1e6) : fmt::format("{:.0f}K", count / 1e3);
}

void record_outputs(Recorder& g, Parts& parts) {
  const ModelConfig& config = parts.config();
  // The largest matrices come first, while there is most room for their file pages.
  const Linear output = config.encoder ? Linear{} : parts.output();
  const Value hidden = find_forward_pass(config.architecture).record(g, parts);
  g.offer(Capability::hidden_states, hidden);
  if (!config.encoder) {
    const Value logits = g.linear(hidden, output);
    g.offer(Capability::logits, config.logit_cap > 0 ? g.cap(logits, config.logit_cap) : logits);
  } else if (config.encoder->ranks) {
    g.offer(Capability::logits, record_score(g, parts, hidden));
  }
}

// Weights and the graph recorded over them, run op by op.
class EagerModel final : public Model {
 public:
  EagerModel(const Checkpoint& checkpoint, const ModelOptions& options, const Device& device)
      : config_(checkpoint.config()),
        policy_(checkpoint, options.weights),
        kv_type_(options.kv),
        store_(device.packs, *device.pool),
        state_(options.target_state != nullptr ? options.target_state->for_draft() : StateLayout()),
        runner_(device) {
    if (policy_.overruled()) {
      log::warn("a quantised file keeps its values, so only --weights f32 has an effect on it.");
    }
    for (const Checkpoint::Entry& entry : checkpoint.entries()) {
      parameters_ += entry.rows * entry.columns;
    }
    Recorder g;
    Parts parts(checkpoint, policy_, store_, state_, options);
    record_outputs(g, parts);
    if (!config_.encoder) state_.place_groups();
    for (const int layers : options.taps) g.tap(parts.residual_after(layers));
    graph_ = std::move(g).finish();
  }

  [[nodiscard]] std::string_view kind() const override {
    return config_.encoder ? "encoder" : "language model";
  }
  [[nodiscard]] const ModelConfig& config() const override { return config_; }
  [[nodiscard]] const StateLayout& state_layout() const override { return state_; }
  [[nodiscard]] bool supports(Capability capability) const override {
    return graph_.result(capability) != kNoValue;
  }
  [[nodiscard]] StepCounts steps() const override { return {steps_, 0}; }
  [[nodiscard]] const Graph& graph() const override { return graph_; }

  [[nodiscard]] std::string describe() const override {
    std::string weights = fmt::format("{}, {} parameters, {} of {}", config_.architecture,
                                      format_count(static_cast<double>(parameters_)),
                                      format_bytes(store_.bytes()), policy_.describe());
    if (config_.encoder) return weights;
    return fmt::format("{}, {} KV cache", weights,
                       kv_type_ == TANDEM_F32   ? "f32"
                       : kv_type_ == TANDEM_F16 ? "f16"
                                                : "q8");
  }

  Rows forward(const Batch& batch, Capability output) override {
    require(output);
    ++steps_;
    return runner_.run(lower(graph_, graph_.result(output)), batch);
  }
  [[nodiscard]] std::span<const Rows> taps() const override { return runner_.taps(); }

 private:
  ModelConfig config_;
  WeightPolicy policy_;
  tandem_type kv_type_;
  int64_t parameters_ = 0;
  WeightStore store_;
  StateLayout state_;
  Graph graph_;
  EagerRunner runner_;
  uint64_t steps_ = 0;
};

}  // namespace

std::unique_ptr<Model> load_model(const Checkpoint& checkpoint, const ModelOptions& options,
                                  const Device& device) {
  return std::make_unique<EagerModel>(checkpoint, options, device);
}

uint64_t estimate_weight_bytes(const Checkpoint& checkpoint, std::optional<WeightFormat> format) {
  const WeightPolicy policy(checkpoint, format);
  uint64_t bytes = 0;
  for (const Checkpoint::Entry& entry : checkpoint.entries()) {
    const DType type = entry.rows > 1 ? policy.type_for(entry.name, entry.type) : DType::f32;
    bytes += entry.rows * loaded_row_bytes(type, entry.columns);
  }
  return bytes;
}

}  // namespace tandem
