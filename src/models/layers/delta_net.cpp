#include "models/layers/delta_net.h"

#include <numeric>

#include "base/error.h"
#include "models/layers/attention.h"
#include "models/layers/norm.h"

namespace tandem {
namespace {

// Qwen3-Next's fused matrices have, for each key head, one run of rows for each of their parts.
// This lists the rows of the parts [first, end), part after part.
std::vector<int64_t> rows_of_parts(int key_heads, const std::vector<int>& runs, int first,
                                   int end) {
  const int all = std::reduce(runs.begin(), runs.end());
  std::vector<int64_t> rows;
  for (int part = first; part < end; ++part) {
    const int start = std::reduce(runs.begin(), runs.begin() + part);
    for (int64_t head = 0; head < key_heads; ++head) {
      for (int i = 0; i < runs[part]; ++i) rows.push_back(head * all + start + i);
    }
  }
  return rows;
}

// Two modules that a file has apart, one after the other, or in runs by key head.
struct ModulePair {
  Name first;
  Name second;
  Name joined;
  Name by_key_head;
  std::vector<int> runs;  // The last is the second module's.
};

std::pair<Module, Module> find_pair(const Scope& layer, const ModulePair& pair, int key_heads,
                                    int64_t inputs) {
  const int parts = static_cast<int>(pair.runs.size());
  const int64_t all = int64_t{key_heads} * std::reduce(pair.runs.begin(), pair.runs.end());
  const int64_t second = int64_t{key_heads} * pair.runs.back();
  if (layer.has(pair.joined)) {
    const Module both = layer.module(pair.joined, {all, inputs});
    return {layer.part(both, pair.first.gguf, 0, all - second),
            layer.part(both, pair.second.gguf, all - second, second)};
  }
  if (layer.has(pair.by_key_head)) {
    const Module both = layer.module(pair.by_key_head, {all, inputs});
    return {layer.picked(both, pair.first.gguf, rows_of_parts(key_heads, pair.runs, 0, parts - 1)),
            layer.picked(both, pair.second.gguf,
                         rows_of_parts(key_heads, pair.runs, parts - 1, parts))};
  }
  return {layer.module(pair.first, {all - second, inputs}),
          layer.module(pair.second, {second, inputs})};
}

DeltaInputs project_delta_inputs(const Scope& layer, const DeltaShape& shape, Value h) {
  const int group = shape.value_heads / shape.key_heads;
  const int values = group * shape.value_dim;
  const auto [channels, gates] = find_pair(layer,
                                           {{"linear_attn.in_proj_qkv", "attn_qkv"},
                                            {"linear_attn.in_proj_z", "attn_gate"},
                                            "attn_qkv_gate",
                                            {"linear_attn.in_proj_qkvz", "ssm_in"},
                                            {shape.key_dim, shape.key_dim, values, values}},
                                           shape.key_heads, h.width());
  const auto [rates, decays] = find_pair(layer,
                                         {{"linear_attn.in_proj_b", "ssm_beta"},
                                          {"linear_attn.in_proj_a", "ssm_alpha"},
                                          "ssm_beta_alpha",
                                          {"linear_attn.in_proj_ba", "ssm_ba"},
                                          {group, group}},
                                         shape.key_heads, h.width());
  return {layer.linear(h, channels), layer.linear(h, decays, Role::sensitive),
          layer.linear(h, rates, Role::sensitive), layer.linear(h, gates)};
}

}  // namespace

DeltaShape read_delta_shape(Config& config, bool tiled_in_gguf) {
  DeltaShape shape;
  shape.key_heads = config.size({"linear_num_key_heads", "ssm.group_count"}, bounds::kHeads, 16);
  shape.value_heads =
      config.size({"linear_num_value_heads", "ssm.time_step_rank"}, bounds::kHeads, 32);
  shape.key_dim = config.size({"linear_key_head_dim", "ssm.state_size"}, bounds::kHeadDim, 128);
  if (config.is_gguf()) {
    GgufKeys& keys = config.gguf();
    const int values = keys.size("ssm.inner_size", bounds::kFfn);
    shape.value_dim = values / shape.value_heads;
    if (values % shape.value_heads != 0 || !bounds::kHeadDim.hold(shape.value_dim))
      keys.refuse("ssm.inner_size");
    keys.allow_only("ssm.conv_kernel", TANDEM_DELTA_TAPS);
    shape.tiled = keys.boolean("ssm.v_head_reordered").value_or(tiled_in_gguf);
  } else {
    shape.value_dim =
        integer_in(config.json("linear_value_head_dim"), bounds::kHeadDim).value_or(128);
    const JsonValue taps = config.json("linear_conv_kernel_dim");
    if (taps.integer().value_or(TANDEM_DELTA_TAPS) != TANDEM_DELTA_TAPS)
      taps.refuse(fmt::format("Use a model with {}.", int{TANDEM_DELTA_TAPS}));
  }
  if (shape.value_heads % shape.key_heads != 0) {
    fail("{}: {} recurrent heads cannot share {} key heads evenly. Correct the counts.",
         config.file_name(), shape.value_heads, shape.key_heads);
  }
  return shape;
}

Value delta_net(const Scope& layer, const DeltaShape& shape, float epsilon, Value h,
                tandem_activation gate) {
  ModelBuilder& m = layer.model();
  const int heads = shape.value_heads;
  const DeltaInputs inputs = project_delta_inputs(layer, shape, h);
  const int64_t channels = inputs.channels.width();

  WeightSpec convolution = layer.tensor({"linear_attn.conv1d.weight", "ssm_conv1d.weight"},
                                        {channels, TANDEM_DELTA_TAPS});
  convolution.role = Role::vector_by_columns;
  WeightSpec decay_rates = layer.tensor({"linear_attn.A_log", "ssm_a"}, {heads});
  if (!m.is_gguf()) decay_rates.place = decay_rates.place.negative_exp();
  const DeltaWeights weights{
      &m.vector(convolution), &m.vector(decay_rates),
      &m.vector(layer.tensor({"linear_attn.dt_bias", "ssm_dt.bias"}, {heads})),
      norm_weights(layer, {"linear_attn.norm", "ssm_norm"}, shape.value_dim, {epsilon}), gate};

  const Value mixed =
      h.recorder->delta_rule(inputs, weights, add_delta_layer(m.description().state, shape));
  return layer.linear(wanted_rows(layer, mixed), {"linear_attn.out_proj", "ssm_out"}, h.width());
}

}  // namespace tandem
