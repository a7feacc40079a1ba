#include "models/load_model.h"

#include <chrono>

#include "base/byte_size.h"
#include "base/log.h"
#include "models/builder/weight_loader.h"
#include "runtime/exec/eager.h"
#include "runtime/graph/key_balance.h"
#include "runtime/split/split_program.h"
#include "runtime/streaming/expert_cache.h"

namespace tandem {
namespace {

std::string format_count(double count) {
  if (count >= 1e9) return fmt::format("{:.1f}B", count / 1e9);
  return count >= 1e6 ? fmt::format("{:.0f}M", count / 1e6) : fmt::format("{:.0f}K", count / 1e3);
}

// Weights and the graph recorded over them, run op by op.
class EagerModel final : public Model {
 public:
  EagerModel(const Checkpoint& checkpoint, const ModelOptions& options, const Device& device)
      : policy_(checkpoint.weight_policy(options.weights, *device.packs.front())),
        kv_type_(kv_type(options, *device.packs.front())),
        parameters_(parameter_count(checkpoint.description())),
        is_encoder_(checkpoint.encoder().has_value()),
        store_(device.packs, *device.pool, options.sharding),
        ranks_(device.ranks),
        runner_(device) {
    if (policy_.overruled()) {
      log::warn("a quantised file keeps its values, so only --weights f32 has an effect on it.");
    }
    WeightLoader loader(checkpoint.files(), policy_, store_, options.expert_slots);
    RecordedModel recorded = checkpoint.definition().record(
        loader, {kv_type_, options.taps, options.target_state, options.context,
                 ranks_ == nullptr ? 1 : ranks_->size(), options.takes_images});
    info_ = std::move(recorded.info);
    state_ = std::move(recorded.state);
    graph_ = std::move(recorded.graph);
    head_ = std::move(recorded.head);
    stages_ = std::move(recorded.stages);
    if (options.takes_adapters) adapter_slots_ = loader.open_to_adapters(graph_);
    // It cannot trace keys from one graph to another.
    if (stages_.empty()) balance_keys(graph_, store_);
    add_expert_caches();
    if (std::ranges::any_of(graph_.nodes, [](const Node& node) { return node.host != nullptr; }))
      files_ = checkpoint.files();
  }

  [[nodiscard]] std::string_view kind() const override {
    return is_encoder_ ? "encoder" : "language model";
  }
  [[nodiscard]] const ModelInfo& info() const override { return info_; }
  [[nodiscard]] const StateLayout& state_layout() const override { return state_; }
  [[nodiscard]] bool supports(Capability capability) const override {
    return graph_.result(capability) != kNoValue;
  }
  [[nodiscard]] StepCounts steps() const override { return {steps_, 0}; }
  [[nodiscard]] ExpertReads expert_reads() const override { return expert_reads_; }
  [[nodiscard]] bool has_lost_files() const override { return files_.have_changed(); }
  [[nodiscard]] std::chrono::steady_clock::time_point last_read() const override {
    return reader_ ? reader_->last_read() : Model::last_read();
  }
  [[nodiscard]] const Graph& graph() const override { return graph_; }
  [[nodiscard]] const Graph* head() const override { return head_ ? &*head_ : nullptr; }
  [[nodiscard]] std::span<const Graph> stages() const override { return stages_; }
  [[nodiscard]] std::span<const AdapterSlot> adapter_slots() const override {
    return adapter_slots_;
  }

  [[nodiscard]] std::string describe() const override {
    std::string weights = fmt::format("{}, {} parameters, {} of {}", info_.architecture,
                                      format_count(static_cast<double>(parameters_)),
                                      format_bytes(store_.bytes()), policy_.describe());
    if (is_encoder_) return weights;
    return fmt::format("{}, {} KV cache", weights, kv_name(kv_type_));
  }

  Rows forward(const Batch& batch, Capability output) override {
    require(output);
    ++steps_;
    return runner_.run(split_among(ranks_, lower(graph_, graph_.result(output))), batch);
  }
  [[nodiscard]] std::span<const Rows> taps() const override { return runner_.taps(); }

 private:
  void add_expert_caches() {
    const auto start = std::chrono::steady_clock::now();
    int read = 0;
    for (Node& node : graph_.nodes) {
      if (node.weights[0] == nullptr || !node.weights[0]->streamed) continue;
      if (!reader_) reader_.emplace();
      const auto cache = std::make_shared<ExpertCache>(node, store_, *reader_, expert_reads_);
      node.vectors[3] = &cache->wave();
      node.host = cache;
      read += node.weights[0]->streamed->slots;
    }
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    if (read > 0) expert_reads_.seconds_each = took.count() / read;
  }

  WeightPolicy policy_;
  tandem_type kv_type_;
  uint64_t parameters_;
  bool is_encoder_;
  ModelInfo info_;
  WeightStore store_;
  const Ranks* ranks_;
  WeightFiles files_;  // Empty unless it goes on reading them.
  ExpertReads expert_reads_;
  std::optional<ExpertReader> reader_;
  StateLayout state_;
  Graph graph_;
  std::optional<Graph> head_;
  std::vector<Graph> stages_;
  std::vector<AdapterSlot> adapter_slots_;
  EagerRunner runner_;
  uint64_t steps_ = 0;
};

}  // namespace

tandem_type kv_type(const ModelOptions& options, const Pack& pack) {
  if (!pack.is_standard()) return options.kv.value_or(TANDEM_F16);
  return options.kv.value_or(TANDEM_Q8) == TANDEM_Q8 ? TANDEM_ROTATED_Q8 : *options.kv;
}

std::string_view kv_name(tandem_type type) {
  return type == TANDEM_F32 ? "f32" : type == TANDEM_F16 ? "f16" : "q8";
}

std::optional<tandem_type> kv_named(std::string_view name) {
  for (const tandem_type type : {TANDEM_F32, TANDEM_F16, TANDEM_Q8}) {
    if (kv_name(type) == name) return type;
  }
  return std::nullopt;
}

std::unique_ptr<Model> load_model(const Checkpoint& checkpoint, const ModelOptions& options,
                                  const Device& device) {
  return std::make_unique<EagerModel>(checkpoint, options, device);
}

}  // namespace tandem
