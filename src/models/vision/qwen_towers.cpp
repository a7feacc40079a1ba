// Qwen's towers read an image of any shape as one tile, with rotary positions along both axes.
// Qwen2.5-VL's attends mostly within windows. Qwen3-VL's adds learned positions, and may pass some
// of its layers to the language model's first layers.

#include <algorithm>
#include <cmath>

#include "models/layers/rope.h"
#include "models/vision/tower_builder.h"

namespace tandem {
namespace {

// The models' own limit is eight times this, at which one image would take a CPU many minutes.
constexpr int kUsualMostPixels = 1536 * 1536;

TowerShape read_qwen_tower(TowerBuilder& m, TowerDefaults defaults, const MlpNames& mlp,
                           int least_pixels) {
  Config& config = m.config();
  m.tensors().rename("vision_tower.", "visual.");
  defaults.layers_key = "depth";
  defaults.heads_key = "num_heads";
  TowerShape shape = m.read_shape(defaults, mlp, "visual.blocks.");
  shape.norm.epsilon = 1e-6F;  // The converter writes the language model's.
  shape.attention.names.qkv.transformers = "attn.qkv";
  shape.attention.names.output.transformers = "attn.proj";
  TowerConfig& tower = m.tower;
  tower.merge =
      config.integer({"spatial_merge_size", "spatial_merge_size"}, kMergeSide).value_or(2);
  tower.frames = m.is_gguf() ? 1 : config.size({"temporal_patch_size", ""}, kMergeSide, 2);
  m.read_pixel_settings();

  const auto pixels = [&](const char* key, const char* edge, const char* in_gguf, int usual) {
    const JsonValue given = first_set(m.processor[key], m.processor["size"][edge]);
    return config.gguf()
        .integer(in_gguf, kImagePixels)
        .value_or(integer_in(given, kImagePixels).value_or(usual));
  };
  ImageRules& rules = tower.rules;
  rules.fit = ImageRules::Fit::area;
  rules.least_pixels = pixels("min_pixels", "shortest_edge", "image_min_pixels", least_pixels);
  rules.most_pixels = std::min(
      pixels("max_pixels", "longest_edge", "image_max_pixels", kUsualMostPixels), kUsualMostPixels);
  rules.before = "<|vision_start|>";
  rules.filler = "<|image_pad|>";
  rules.after = "<|vision_end|>";
  rules.mark = rules.before + rules.filler + rules.after;
  return shape;
}

// The convolution spans two frames of a video. GGUF has a matrix for each.
Value embed_patches(TowerBuilder& m, Bias bias) {
  constexpr Name kConvolution{"visual.patch_embed.proj", "v.patch_embd"};
  const int64_t width = m.tower.width;
  const int64_t side = m.tower.patch_side;
  const Value patches = m.patches();
  const Value x = m.linear(
      patches, m.module(kConvolution, {width, 3, m.tower.frames, side, side}, bias), Role::precise);
  if (!m.is_gguf()) return x;
  WeightSpec second = m.tensor("v.patch_embd.weight.1", {width, 3, side, side});
  return x + m.graph().linear(patches,
                              m.matrix({second.name, second.place.reshaped(width), Role::precise}));
}

Value tower_rope(TowerBuilder& m, const AttentionConfig& a) {
  const JsonValue base = rope_settings(m.config())["rope_theta"];
  return m.axial_rope(a.head_dim, number_in(base, bounds::kRopeBase).value_or(1e4), false);
}

Value attend_in_tile(TowerBuilder& m, const Scope& layer, const AttentionConfig& a, Value angles,
                     Value h, bool within_windows = false) {
  h = m.attend(a, place_qk(layer, a, angles, project_qkv(layer, a, h)), within_windows);
  return layer.linear(h, a.names.output, m.tower.width, Bias::yes);
}

Value merge_patches(TowerBuilder& m, Value x, Name up, Name down) {
  x = m.graph().activate(m.linear(x, up, x.width(), Bias::yes), TANDEM_GELU_ERF);
  return m.linear(x, down, m.text.info.hidden_size, Bias::yes);
}

// Returns the layers that a list of config.json names, or else the usual ones.
std::vector<int> listed_layers(Config& config, std::string_view key, std::vector<int> usual) {
  const JsonValue list = config.json(key);
  if (list.is_set()) usual.clear();
  for (const JsonValue& item : list.items())
    usual.push_back(integer_in(item, {0, bounds::kLayers.most}).value_or(0));
  return usual;
}

}  // namespace

void record_qwen25_tower(TowerBuilder& m) {
  Config& config = m.config();
  config.allow_only({{"hidden_act", R"("silu")"}});
  m.tower.mean = {0.48145466F, 0.4578275F, 0.40821073F};
  m.tower.deviation = {0.26862954F, 0.26130258F, 0.27577711F};
  TowerShape shape = read_qwen_tower(m, {3584, 3420, 32, 16, 14}, {}, 56 * 56);
  shape.mlp.activation = TANDEM_SILU;
  const int window = config.integer({"window_size", "window_size"}, kTileSide).value_or(112);
  m.tower.window = std::max(window / m.tower.rules.token_side, 1);
  const int period = m.is_gguf() ? config.gguf().size("n_wa_pattern", bounds::kLayers) : 0;
  const std::vector<int> whole = listed_layers(config, "fullatt_block_indexes", {7, 15, 23, 31});

  Value x = embed_patches(m, Bias::no);
  const Value angles = tower_rope(m, shape.attention);
  for (int i = 0; i < shape.layers; ++i) {
    const Scope layer = m.layer(i);
    const bool sees_all = period > 0 ? (i + 1) % period == 0 : std::ranges::count(whole, i) > 0;
    const Value h = rms_norm(layer, x, {"norm1", "ln1"}, shape.norm);
    x = x + attend_in_tile(m, layer, shape.attention, angles, h, !sees_all);
    x = x + gated_mlp(layer, shape.mlp, rms_norm(layer, x, {"norm2", "ln2"}, shape.norm));
  }
  m.end_body(rms_norm(m, x, {"visual.merger.ln_q", "v.post_ln"}, shape.norm));
  m.graph().offer(Capability::hidden_states,
                  merge_patches(m, m.tokens(), {"visual.merger.mlp.0", "mm.0"},
                                {"visual.merger.mlp.2", "mm.2"}));
}

void record_qwen3_tower(TowerBuilder& m) {
  constexpr MlpNames kMlp{.up = {"mlp.linear_fc1", "ffn_up"},
                          .down = {"mlp.linear_fc2", "ffn_down"}};
  Config& config = m.config();
  config.allow_only({{"hidden_act", R"("gelu_pytorch_tanh")"}});
  const TowerShape shape = read_qwen_tower(m, {1152, 4304, 27, 16, 16}, kMlp, 256 * 256);
  TowerConfig& tower = m.tower;
  const int side = tower.positions.grid_side =
      m.is_gguf() ? std::max(config.gguf().size("image_size", kTileSide) / tower.patch_side, 1)
                  : static_cast<int>(std::sqrt(
                        config.size({"num_position_embeddings", ""}, bounds::kPositions, 2304)));
  const std::vector<int> listed = listed_layers(config, "deepstack_visual_indexes", {8, 16, 24});

  Value x = embed_patches(m, Bias::yes);
  x = x + m.positions({"visual.pos_embed.weight", "v.position_embd.weight"},
                      {int64_t{side} * side, tower.width});
  const Value angles = tower_rope(m, shape.attention);
  std::vector<std::pair<std::string, std::string>> mergers;  // Each has its two names.
  for (int i = 0; i < shape.layers; ++i) {
    const Scope layer = m.layer(i);
    const Value h = layer_norm(layer, x, {"norm1", "ln1"}, shape.norm);
    x = x + attend_in_tile(m, layer, shape.attention, angles, h);
    x = x + plain_mlp(layer, shape.mlp, layer_norm(layer, x, {"norm2", "ln2"}, shape.norm));
    const auto place = std::ranges::find(listed, i);
    const std::string in_gguf = fmt::format("v.deepstack.{}.", i);
    const bool is_listed = place != listed.end() && m.text.image_input->added_layers > 0;
    if (m.is_gguf() ? !m.has(in_gguf + "norm") : !is_listed) continue;
    m.graph().tap(x);
    mergers.emplace_back(fmt::format("visual.deepstack_merger_list.{}.", place - listed.begin()),
                         in_gguf);
  }
  m.end_body(layer_norm(m, x, {"visual.merger.norm", "v.post_ln"}, shape.norm));

  x = merge_patches(m, m.tokens(), {"visual.merger.linear_fc1", "mm.0"},
                    {"visual.merger.linear_fc2", "mm.2"});
  for (const auto& [at, in_gguf] : mergers) {
    const Value h = layer_norm(m, m.tokens(), {at + "norm", in_gguf + "norm"}, shape.norm);
    x = m.graph().concatenate(x, merge_patches(m, h, {at + "linear_fc1", in_gguf + "fc1"},
                                               {at + "linear_fc2", in_gguf + "fc2"}));
  }
  m.graph().offer(Capability::hidden_states, x);
}

}  // namespace tandem
