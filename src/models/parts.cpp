#include "models/parts.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/architectures.h"
#include "models/layers/rope.h"
#include "runtime/packs/weight_import.h"

namespace tandem {
namespace {

void divide_frequencies(std::span<float> frequencies, const Tensor& tensor) {
  const std::vector<float> divisors = read_vector(tensor);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    if (divisors[i] <= 0) {
      fail("{}: tensor '{}' holds the divisor {}, so the file is damaged. Download it again.",
           tensor.file.string(), tensor.name, divisors[i]);
    }
    frequencies[i] /= divisors[i];
  }
}

}  // namespace

bool mixes_windows(const ModelConfig& config) {
  return find_architecture(config.architecture)->window_period > 0 &&
         std::ranges::min(config.windows) == 0;
}

Parts::Parts(const Checkpoint& checkpoint, const WeightPolicy& policy, WeightStore& store,
             StateLayout& state, const ModelOptions& options)
    : checkpoint_(checkpoint),
      policy_(policy),
      store_(store),
      state_(state),
      kv_type_(options.kv),
      windows_in_groups_(options.target_state == nullptr && mixes_windows(config())) {}

std::string layer_prefix(int layer) { return fmt::format("blk.{}.", layer); }

const Weight& Parts::matrix(const std::string& name) {
  const Weight*& weight = matrices_[name];
  if (weight == nullptr) {
    const Tensor tensor = checkpoint_.read(name + ".weight");
    weight = &import_matrix(store_, tensor, policy_.type_for(name + ".weight", tensor.type));
  }
  return *weight;
}

const Vector* Parts::vector_if_present(const std::string& name) {
  return checkpoint_.has(name) ? &vector(values(name)) : nullptr;
}

Linear Parts::linear(const std::string& name) {
  const Vector* bias = vector_if_present(name + ".bias");
  // In an encoder these read a norm's output, which has a few very large values.
  constexpr std::array kAfterNorm{"attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"};
  const auto ends_name = [&](const char* role) { return name.ends_with(role); };
  if (config().encoder && std::ranges::any_of(kAfterNorm, ends_name)) {
    const Tensor tensor = checkpoint_.read(name + ".weight");
    const DType type = policy_.type_for(name + ".weight", tensor.type);
    if (is_quantized(type) && !is_quantized(tensor.type) && tensor.columns % TANDEM_BLOCK == 0)
      return {&import_mixed_matrix(store_, tensor, type), bias, /*mixed=*/true};
  }
  return {&matrix(name), bias};
}

Norm Parts::norm(const std::string& name) {
  return {&vector(values(name + ".weight")), config().norm_epsilon,
          vector_if_present(name + ".bias")};
}

std::vector<float> Parts::values(const std::string& name) const {
  return read_vector(checkpoint_.read(name));
}

tandem_activation Parts::activation() const {
  constexpr std::array kByActivation{TANDEM_SILU, TANDEM_GELU_TANH, TANDEM_GELU_QUICK,
                                     TANDEM_GELU_ERF};
  return kByActivation[static_cast<size_t>(config().activation)];
}

Value Parts::rope(Recorder& g, int layer, Value x) {
  std::optional<Value>& angles = kind_of(layer).angles;
  if (!angles) {
    const Rope rope = rope_of(config(), layer);
    std::vector<float> frequencies = rope_frequencies(rope);
    if (has("rope_freqs") && !has_window_rope(config(), layer)) {
      divide_frequencies(frequencies, checkpoint_.read("rope_freqs.weight"));
    }
    angles = g.rope_table(vector(frequencies), rope_amplitude(rope.scaling));
  }
  return g.rope(x, *angles, config().shapes[layer].head_dim);
}

Value Parts::self_attention(Recorder& g, int layer, Value q, Value k, Value v) {
  const LayerShape& shape = config().shapes[layer];
  if (config().encoder) return g.attention_within(q, k, v, shape.head_dim, Mask::causal());
  const int window = config().windows[layer];
  kind_of(layer).keys =
      g.cache(k, v,
              window > 0 && windows_in_groups_
                  ? state_.add_window_kv(kv_type_, shape.kv_heads, shape.head_dim, window)
                  : state_.add_paged_kv(kv_type_, shape.kv_heads, shape.head_dim));
  return attention(g, layer, q);
}

Value Parts::attention(Recorder& g, int layer, Value q) {
  const float usual = 1 / std::sqrt(static_cast<float>(config().shapes[layer].head_dim));
  return g.attention(q, kind_of(layer).keys, Mask::last(config().windows[layer]),
                     config().attention_scale > 0 ? config().attention_scale : usual,
                     vector_if_present(layer_prefix(layer) + "attn_sinks.weight"));
}

Value Parts::delta_net(Recorder& g, int layer, Value h) {
  static_assert(DeltaShape::kTaps == TANDEM_DELTA_TAPS);
  const std::string at = layer_prefix(layer);
  const Tensor by_channel = checkpoint_.read(at + "ssm_conv1d.weight");
  std::vector<float> by_tap(by_channel.rows * by_channel.columns);
  for (int64_t channel = 0; channel < by_channel.rows; ++channel) {
    const std::vector<float> taps = read_vector(by_channel, channel);
    for (size_t tap = 0; tap < taps.size(); ++tap)
      by_tap[tap * by_channel.rows + channel] = taps[tap];
  }
  const auto project = [&](const char* name) { return g.linear(h, linear(at + name)); };
  const DeltaInputs inputs{project("attn_qkv"), project("ssm_alpha"), project("ssm_beta"),
                           project("attn_gate")};
  const DeltaWeights weights{&vector(by_tap), &vector(values(at + "ssm_a")),
                             &vector(values(at + "ssm_dt.bias")), norm(at + "ssm_norm")};
  return g.delta_rule(inputs, weights, state_.add_delta(config().delta));
}

Value Parts::mlp(Recorder& g, int layer, Value h, const std::string& suffix) {
  const auto part = [&](const char* name) { return linear(layer_prefix(layer) + name + suffix); };
  const Value gate = g.activate(g.linear(h, part("ffn_gate")), activation());
  const Value gated = gate * g.linear(h, part("ffn_up"));
  return g.linear(gated, part("ffn_down"));
}

// One expert at a time leaves the file, so that loading never holds a layer twice.
Linear Parts::stack(const std::string& name) {
  const int count = config().experts.count;
  const auto name_of = [&](int expert, const char* suffix) {
    return fmt::format("{}.{}.{}", name, expert, suffix);
  };
  const Tensor first = checkpoint_.read(name_of(0, "weight"));
  const DType type = policy_.type_for(name_of(0, "weight"), first.type);
  const Weight& weight = store_.add_stack(type, count, first.rows, first.columns, [&](int expert) {
    return rows_as(checkpoint_.read(name_of(expert, "weight")), type);
  });
  if (!checkpoint_.has(name_of(0, "bias"))) return {&weight};
  std::vector<float> biases(weight.descriptor.rows);
  for (int expert = 0; expert < count; ++expert) {
    std::ranges::copy(values(name_of(expert, "bias")),
                      biases.begin() + expert * padded_width(first.rows));
  }
  return {&weight, &vector(biases)};
}

Value Parts::experts(Recorder& g, int layer, Value routed, Value h) {
  const std::string at = layer_prefix(layer);
  const ExpertsShape& shape = config().experts;
  const Value logits = g.linear(routed, linear(at + "ffn_gate_inp"));
  const Value routes =
      g.route(logits, shape.used, shape.normalized, vector_if_present(at + "ffn_down_exps.scale"));
  return g.experts(h, routes,
                   {stack(at + "ffn_gate"), stack(at + "ffn_up"), stack(at + "ffn_down"),
                    activation(), shape.limit});
}

}  // namespace tandem
