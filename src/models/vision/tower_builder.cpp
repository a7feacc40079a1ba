#include "models/vision/tower_builder.h"

#include "base/error.h"

namespace tandem {
namespace {

// Older files exchange the names of the two matrices, and may state a wrong size.
void take_mlp_from_tensors(TowerBuilder& m, MlpConfig& mlp) {
  const StoredTensor* up = m.tensors().find(m.layer(0).stored_name(mlp.names.up) + ".weight");
  if (up == nullptr || up->shape.size() != 2) return;
  const bool is_exchanged = up->shape[1] != m.tower.width;
  const int64_t size = up->shape[is_exchanged ? 1 : 0];
  if (bounds::kFfn.hold(static_cast<double>(size))) mlp.size = static_cast<int>(size);
  if (is_exchanged) std::swap(mlp.names.up.gguf, mlp.names.down.gguf);
}

void read_channels(TowerBuilder& m, const char* key, Bounds bounds, std::array<float, 3>& values) {
  const std::vector<double>* listed =
      m.config().gguf().metadata().numbers(fmt::format("clip.vision.{}", key));
  const JsonValue given = m.processor[key];
  if (given.is_array() && given.items().size() != values.size()) given.expect("three numbers");
  for (size_t c = 0; c < values.size(); ++c) {
    if (const auto value = number_in(given.is_array() ? given.items()[c] : given, bounds))
      values[c] = static_cast<float>(*value);
    if (listed == nullptr) continue;
    if (listed->size() != values.size() || !bounds.hold((*listed)[c]))
      m.config().gguf().refuse(key);
    values[c] = static_cast<float>((*listed)[c]);
  }
}

}  // namespace

TowerShape TowerBuilder::read_shape(const TowerDefaults& defaults, const MlpNames& mlp,
                                    std::string_view layers) {
  Config& keys = config();
  name_layers(layers, "v.blk.");
  keys.allow_only({{"num_channels", "3"}, {"in_channels", "3"}});
  tower.width = keys.size({"hidden_size", "embedding_length"}, bounds::kHidden, defaults.width);
  tower.patch_side = keys.size({"patch_size", "patch_size"}, kPatchSide, defaults.patch_side);
  TowerShape shape;
  shape.layers = keys.size({defaults.layers_key, "block_count"}, bounds::kLayers, defaults.layers);
  shape.norm.epsilon = static_cast<float>(
      keys.number({defaults.epsilon_key, "attention.layer_norm_epsilon"}, bounds::kEpsilon)
          .value_or(1e-6));

  AttentionConfig& a = shape.attention;
  a.heads = a.kv_heads =
      keys.size({defaults.heads_key, "attention.head_count"}, bounds::kHeads, defaults.heads);
  a.head_dim = keys.integer({"head_dim", "attention.head_dim"}, bounds::kHeadDim)
                   .value_or(tower.width / a.heads);
  a.qkv_bias = a.output_bias = Bias::yes;
  a.names.output.gguf = "attn_out";
  check_heads(keys, a);

  shape.mlp = {
      keys.size({"intermediate_size", "feed_forward_length"}, bounds::kFfn, defaults.mlp_size),
      TANDEM_GELU_TANH, Bias::yes, mlp};
  if (is_gguf()) take_mlp_from_tensors(*this, shape.mlp);
  return shape;
}

void TowerBuilder::read_pixel_settings() {
  refuse_any(processor,
             std::array<Unsupported, 3>{
                 {{"do_resize", "true"}, {"do_rescale", "true"}, {"do_pan_and_scan", "false"}}},
             "Use the model's published settings.");
  tower.rules.token_side = tower.patch_side * tower.merge;
  if (const auto filter = integer_in(processor["resample"], {1, 3}))
    tower.rules.filter = static_cast<Filter>(*filter);
  tower.rescale = number_in(processor["rescale_factor"], bounds::kPositive).value_or(tower.rescale);
  read_channels(*this, "image_mean", {-255, 255}, tower.mean);
  read_channels(*this, "image_std", bounds::kPositive, tower.deviation);
  if (processor["do_normalize"].boolean() == false) {
    tower.mean.fill(0);
    tower.deviation.fill(1);
  }
}

Value TowerBuilder::patches() {
  return graph().input(int64_t{3} * tower.frames * tower.patch_side * tower.patch_side);
}

Value TowerBuilder::positions(Name table, const std::vector<int64_t>& shape) {
  tower.positions.table = &vector(
      {std::string(table.gguf), tensors().claim(stored_name(table), shape, /*is_vector=*/true)});
  return graph().input(shape.back());
}

Value TowerBuilder::axial_rope(int head_dim, double base, bool column_first) {
  if (head_dim % 4 != 0) {
    fail("{}: the vision tower's heads have {} values, and its positions need a multiple of 4.",
         config().file_name(), head_dim);
  }
  const std::vector<float> each = rope_frequencies({head_dim / 2, base, {}});
  std::vector<float> frequencies = each;
  frequencies.insert(frequencies.end(), each.begin(), each.end());
  std::vector<float> axes(each.size(), column_first ? 2 : 1);
  axes.resize(frequencies.size(), column_first ? 1 : 2);
  return graph().rope_table_by_axes(constant(frequencies), 1, constant(axes));
}

// Keys go through pages, for the integer kernels. No layer reads another's, so they all lie in one
// place. Each has a descriptor of its own, by which its keys are balanced.
Value TowerBuilder::attend(const AttentionConfig& a, const Qkv& qkv, bool within_segments) {
  cache_ = cache_ == nullptr ? &add_kv_cache(a.kv_heads, a.head_dim)
                             : &description().state.keep(*cache_);
  return graph().attention(qkv.q, graph().cache(qkv.k, qkv.v, *cache_),
                           Mask{within_segments ? TANDEM_MASK_SEGMENT : TANDEM_MASK_BLOCK, 0},
                           a.scale.value_or(usual_attention_scale(a.head_dim)));
}

void TowerBuilder::end_body(Value x) {
  graph().offer(Capability::hidden_states, x);
  stages.push_back(finish_graph());
}

Value TowerBuilder::tokens() {
  return graph().input(int64_t{tower.width} *
                       (tower.pool_scale > 0 ? 1 : tower.merge * tower.merge));
}

}  // namespace tandem
