#include "models/layers/delta_net.h"

#include "base/error.h"
#include "models/layers/attention.h"
#include "models/layers/norm.h"

namespace tandem {

DeltaShape read_delta_shape(Config& config) {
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
    shape.tiled = true;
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

Value delta_net(const Scope& layer, const DeltaShape& shape, float epsilon, Value h) {
  ModelBuilder& m = layer.model();
  const int heads = shape.value_heads;
  const int64_t values = int64_t{heads} * shape.value_dim;
  const int64_t channels = int64_t{2} * shape.key_heads * shape.key_dim + values;
  const DeltaInputs inputs{
      layer.linear(h, {"linear_attn.in_proj_qkv", "attn_qkv"}, channels),
      layer.linear(h, {"linear_attn.in_proj_a", "ssm_alpha"}, heads, Bias::no, Role::sensitive),
      layer.linear(h, {"linear_attn.in_proj_b", "ssm_beta"}, heads, Bias::no, Role::sensitive),
      layer.linear(h, {"linear_attn.in_proj_z", "attn_gate"}, values)};

  WeightSpec convolution = layer.tensor({"linear_attn.conv1d.weight", "ssm_conv1d.weight"},
                                        {channels, TANDEM_DELTA_TAPS});
  convolution.role = Role::vector_by_columns;
  WeightSpec decay_rates = layer.tensor({"linear_attn.A_log", "ssm_a"}, {heads});
  if (!m.is_gguf()) decay_rates.place = decay_rates.place.negative_exp();
  const DeltaWeights weights{
      &m.vector(convolution), &m.vector(decay_rates),
      &m.vector(layer.tensor({"linear_attn.dt_bias", "ssm_dt.bias"}, {heads})),
      norm_weights(layer, {"linear_attn.norm", "ssm_norm"}, shape.value_dim, {epsilon})};

  const Value mixed =
      h.recorder->delta_rule(inputs, weights, add_delta_layer(m.description().state, shape));
  return layer.linear(wanted_rows(layer, mixed), {"linear_attn.out_proj", "ssm_out"}, h.width());
}

}  // namespace tandem
