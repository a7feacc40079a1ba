// SigLIP, a plain vision transformer for square tiles, with SmolVLM's and Gemma 3's projectors.

#include <cmath>

#include "base/error.h"
#include "models/vision/tower_builder.h"

namespace tandem {
namespace {

constexpr MlpNames kSiglipMlp{.up = {"mlp.fc1", "ffn_up"}, .down = {"mlp.fc2", "ffn_down"}};

// Returns how many patches a tile has on a side.
int record_siglip(TowerBuilder& m, const TowerDefaults& defaults) {
  m.tensors().rename("vision_tower.", "");
  m.tensors().rename("vision_model.", "");
  m.config().allow_only({{"hidden_act", R"("gelu_pytorch_tanh")"}});
  TowerShape shape = m.read_shape(defaults, kSiglipMlp, "encoder.layers.");
  AttentionConfig& a = shape.attention;
  a.names.output.transformers = "self_attn.out_proj";
  TowerConfig& tower = m.tower;
  const int64_t patch = tower.patch_side;
  tower.rules.tile_side = m.config().size({"image_size", "image_size"}, kTileSide, 224);
  const int side = tower.positions.grid_side =
      std::max(tower.rules.tile_side / tower.patch_side, 1);

  const Module embedding = m.module({"embeddings.patch_embedding", "v.patch_embd"},
                                    {tower.width, 3, patch, patch}, Bias::yes);
  Value x = m.linear(m.patches(), embedding, Role::precise);
  x = x + m.positions({"embeddings.position_embedding.weight", "v.position_embd.weight"},
                      {int64_t{side} * side, tower.width});
  for (int i = 0; i < shape.layers; ++i) {
    const Scope layer = m.layer(i);
    Value h = layer_norm(layer, x, {"layer_norm1", "ln1"}, shape.norm);
    h = m.attend(a, project_qkv(layer, a, h));
    x = x + layer.linear(h, a.names.output, tower.width, Bias::yes);
    x = x + plain_mlp(layer, shape.mlp, layer_norm(layer, x, {"layer_norm2", "ln2"}, shape.norm));
  }
  m.end_body(layer_norm(m, x, {"post_layernorm", "v.post_ln"}, shape.norm));
  return side;
}

void require_whole_tokens(TowerBuilder& m, int patches) {
  if (m.tower.merge >= 1 && patches % m.tower.merge == 0 &&
      m.tower.rules.tile_side >= m.tower.patch_side) {
    return;
  }
  fail("{}: a tile's {} patches a side make no whole number of tokens. Correct the counts.",
       m.config().file_name(), patches);
}

}  // namespace

void record_idefics3_tower(TowerBuilder& m) {
  Config& config = m.config();
  const int patches = record_siglip(m, {1152, 3072, 12, 16, 32});
  TowerConfig& tower = m.tower;
  tower.merge =
      config.gguf()
          .integer("projector.scale_factor", kMergeSide)
          .value_or(integer_in(config.outer_json("scale_factor"), kMergeSide).value_or(2));
  require_whole_tokens(m, patches);

  ImageRules& rules = tower.rules;
  rules.fit = ImageRules::Fit::tiles;
  rules.filter = Filter::lanczos;
  m.read_pixel_settings();
  const JsonValue tile = m.processor["max_image_size"]["longest_edge"];
  if (tile.integer().value_or(rules.tile_side) != rules.tile_side)
    tile.expect("the vision tower's image_size");
  const int64_t longest = config.gguf()
                              .integer("preproc_image_size", kTileSide)
                              .value_or(integer_in(m.processor["size"]["longest_edge"], kTileSide)
                                            .value_or(4 * rules.tile_side));
  rules.most_pixels = longest * longest;
  rules.splits = m.processor["do_image_splitting"].boolean().value_or(true);
  rules.mark = rules.filler = "<image>";
  rules.before = rules.after = "<fake_token_around_image>";

  m.graph().offer(Capability::hidden_states,
                  m.linear(m.tokens(), {"connector.modality_projection.proj", "mm.model.fc"},
                           m.text.info.hidden_size));
}

void record_gemma3_tower(TowerBuilder& m) {
  Config& config = m.config();
  const int patches = record_siglip(m, {768, 3072, 12, 12, 16});
  TowerConfig& tower = m.tower;
  const int tokens =
      integer_in(config.outer_json("mm_tokens_per_image"), {1, 1 << 16}).value_or(256);
  tower.merge = m.is_gguf()
                    ? config.gguf().integer("projector.scale_factor", kMergeSide).value_or(4)
                    : patches / static_cast<int>(std::sqrt(tokens));
  require_whole_tokens(m, patches);
  tower.pool_scale = 1.0F / static_cast<float>(tower.merge * tower.merge);

  ImageRules& rules = tower.rules;
  rules.filter = Filter::bilinear;
  m.read_pixel_settings();
  rules.mark = "<start_of_image>";
  rules.before = "\n\n<start_of_image>";
  rules.filler = "<pad>";  // Not every GGUF file has a token for this.
  rules.after = "<end_of_image>\n\n";

  const auto epsilon = static_cast<float>(
      config.number({"layer_norm_eps", "attention.layer_norm_epsilon"}, bounds::kEpsilon)
          .value_or(1e-6));
  const Value x =
      rms_norm(m, m.tokens(), {"multi_modal_projector.mm_soft_emb_norm", "mm.soft_emb_norm"},
               {epsilon, /*zero_centered=*/true});
  // Both kinds of file have this as [inputs, outputs].
  WeightSpec projection =
      m.tensor({"multi_modal_projector.mm_input_projection_weight", "mm.input_projection.weight"},
               {tower.width, m.text.info.hidden_size});
  if (is_quantized(projection.place.type) || projection.place.packing)
    fail("{}: '{}' is quantised. Use a copy that has it in floats.", config.file_name(),
         projection.name);
  projection.place = projection.place.transposed();
  projection.role = Role::precise;
  m.graph().offer(Capability::hidden_states, m.graph().linear(x, m.matrix(projection)));
}

}  // namespace tandem
