// Gemma 4's tower has layers like its language model's, whose matrices may clamp their inputs and
// outputs. The unified model has no layers at all: each token is one large patch.

#include <cmath>

#include "models/layers/rope.h"
#include "models/vision/tower_builder.h"

namespace tandem {
namespace {

constexpr Name kPositionTable{"vision_tower.patch_embedder.position_embedding_table",
                              "v.position_embd.weight"};

int read_pooling_side(Config& config) {
  return config.integer({"pooling_kernel_size", "projector.scale_factor"}, kMergeSide).value_or(3);
}

// A table of positions has `coordinates` for each axis.
int64_t read_coordinates(TowerBuilder& m, std::string_view key, int usual) {
  const StoredTensor* table = m.tensors().find(kPositionTable.gguf);
  if (!m.is_gguf()) return m.config().size({key, ""}, {1, 1 << 16}, usual);
  return table != nullptr && table->shape.size() == 3 ? table->shape[1] : usual;
}

void read_gemma4_rules(TowerBuilder& m, int64_t coordinates) {
  TowerConfig& tower = m.tower;
  tower.channels_last = !m.is_gguf();
  tower.mean.fill(0);
  tower.deviation.fill(1);
  m.read_pixel_settings();
  ImageRules& rules = tower.rules;
  rules.fit = ImageRules::Fit::budget;
  rules.set_most_tokens(integer_in(m.processor["max_soft_tokens"], {1, 1 << 16}).value_or(280));
  tower.token_limit = static_cast<int>(coordinates / tower.merge);  // They may all be in one row.
  rules.mark = "<|image|>";
  rules.before = "<|image>";
  rules.filler = "<pad>";  // An image's rows have this token's embedding in each layer.
  rules.after = "<image|>";
}

void project_tokens(TowerBuilder& m, float epsilon) {
  m.tensors().rename("multimodal_embedder.", "");
  const Value x = fixed_rms_norm(m, m.tokens(), m.tower.width, epsilon);
  m.graph().offer(Capability::hidden_states,
                  m.linear(x, {"embed_vision.embedding_projection", "mm.input_projection"},
                           m.text.info.hidden_size));
}

class Gemma4Layer {
 public:
  Gemma4Layer(const Scope& layer, const TowerShape& shape) : layer_(layer), shape_(shape) {
    // Each half of a head turns by itself. In this order, RoPE pairs up the same values.
    const int quarter = shape.attention.head_dim / 4;
    for (const int part : {0, 2, 1, 3}) {
      for (int i = 0; i < quarter; ++i) head_order_.push_back(part * quarter + i);
    }
  }

  Value attend(TowerBuilder& m, Value angles, Value h) const {
    const AttentionConfig& a = shape_.attention;
    const Value q = placed(h, a.names.q, a.names.q_norm, angles, Role::queries);
    const Value k = placed(h, a.names.k, a.names.k_norm, angles, Role::keys);
    const Value v =
        fixed_rms_norm(m, linear(h, a.names.v, q.width()), a.head_dim, shape_.norm.epsilon);
    return linear(m.attend(a, {q, k, v}), a.names.output, h.width());
  }

  [[nodiscard]] Value mlp(Value h) const {
    const MlpConfig& mlp = shape_.mlp;
    const Value gate = h.recorder->activate(linear(h, mlp.names.gate, mlp.size), mlp.activation);
    return linear(gate * linear(h, mlp.names.up, mlp.size), mlp.names.down, h.width());
  }

 private:
  [[nodiscard]] Value clamped(Value x, Name module, std::string_view side) const {
    ModelBuilder& m = layer_.model();
    if (!m.tensors().has(fmt::format("{}.{}_min", layer_.stored_name(module), side))) return x;
    const auto bound = [&](std::string_view end) -> const Vector& {
      const std::string rest = fmt::format(".{}_{}", side, end);
      return m.vector({layer_.gguf_name(module.gguf) + rest,
                       m.tensors().claim(layer_.stored_name(module) + rest, {1}).finite()});
    };
    const Vector& least = bound("min");
    return m.graph().clamp(x, least, bound("max"));
  }

  [[nodiscard]] Value linear(Value x, Name name, const Module& module, Role role) const {
    return clamped(layer_.linear(clamped(x, name, "input"), module, role), name, "output");
  }

  [[nodiscard]] Value linear(Value x, Name name, int64_t outputs) const {
    return linear(x, name, layer_.module(name, {outputs, x.width()}), Role::matrix);
  }

  [[nodiscard]] Value placed(Value h, Name name, Name norm, Value angles, Role role) const {
    const AttentionConfig& a = shape_.attention;
    std::vector<int64_t> rows;
    for (int64_t head = 0; head < a.heads; ++head) {
      for (const int64_t within : head_order_) rows.push_back(head * a.head_dim + within);
    }
    const Module all = layer_.module(name, {std::ssize(rows), h.width()});
    const Module gain = layer_.picked(layer_.module(norm, {a.head_dim}), norm.gguf, head_order_);
    const Value x = linear(h, name, layer_.picked(all, name.gguf, rows), role);
    const Vector& gains = layer_.model().vector({gain.name + ".weight", gain.weight});
    return x.recorder->rope(x.recorder->rms_norm(x, {&gains, shape_.norm.epsilon}), angles);
  }

  Scope layer_;
  const TowerShape& shape_;
  std::vector<int64_t> head_order_;
};

}  // namespace

void record_gemma4_tower(TowerBuilder& m) {
  Config& config = m.config();
  m.tensors().rename(".linear.", ".");
  config.allow_only({{"hidden_activation", R"("gelu_pytorch_tanh")"}, {"attention_bias", "false"}});
  TowerDefaults defaults{768, 3072, 16, 12, 16};
  defaults.epsilon_key = "rms_norm_eps";
  TowerShape shape = m.read_shape(defaults, {}, "vision_tower.encoder.layers.");
  shape.attention.scale = 1;
  TowerConfig& tower = m.tower;
  const int64_t width = tower.width;
  const int64_t coordinates = read_coordinates(m, "position_embedding_size", 10240);
  tower.merge = read_pooling_side(config);
  tower.positions.second_axis = coordinates;
  read_gemma4_rules(m, coordinates);
  for (size_t c = 0; c < tower.mean.size(); ++c) {  // The model then maps 0 to -1, and 1 to 1.
    tower.deviation[c] /= 2;
    tower.mean[c] += tower.deviation[c];
  }

  Value x = m.patches();
  const int64_t side = tower.patch_side;
  x = m.linear(x,
               m.module({"vision_tower.patch_embedder.input_proj", "v.patch_embd"},
                        m.is_gguf() ? std::vector<int64_t>{width, 3, side, side}
                                    : std::vector{width, x.width()}),
               Role::precise);
  x = x + m.positions(kPositionTable, {2, coordinates, width});
  const JsonValue base = rope_settings(config)["rope_theta"];
  const Value angles = m.axial_rope(shape.attention.head_dim,
                                    number_in(base, bounds::kRopeBase).value_or(100), true);
  for (int i = 0; i < shape.layers; ++i) {
    const Scope layer = m.layer(i);
    const Gemma4Layer blocks(layer, shape);
    Value h = blocks.attend(m, angles, rms_norm(layer, x, {"input_layernorm", "ln1"}, shape.norm));
    x = x + rms_norm(layer, h, {"post_attention_layernorm", "attn_post_norm"}, shape.norm);
    h = blocks.mlp(rms_norm(layer, x, {"pre_feedforward_layernorm", "ln2"}, shape.norm));
    x = x + rms_norm(layer, h, {"post_feedforward_layernorm", "ffn_post_norm"}, shape.norm);
  }
  m.end_body(x);

  tower.pool_scale =
      std::sqrt(static_cast<float>(width)) / static_cast<float>(tower.merge * tower.merge);
  if (config.json("standardize").boolean().value_or(m.tensors().has("v.std_bias"))) {
    tower.offsets = &m.vector(m.tensor({"vision_tower.std_bias", "v.std_bias"}, {width}));
    tower.factors = &m.vector(m.tensor({"vision_tower.std_scale", "v.std_scale"}, {width}));
  }
  project_tokens(m, shape.norm.epsilon);
}

void record_gemma4_unified_tower(TowerBuilder& m) {
  constexpr NormConfig kNorm{1e-5F};
  Config& config = m.config();
  m.tensors().rename("vision_embedder.", "embed_vision.");
  TowerConfig& tower = m.tower;
  const int64_t width = tower.width =
      config.size({"mm_embed_dim", "embedding_length"}, bounds::kHidden, 3840);
  tower.patch_side =
      config.size({"patch_size", "patch_size"}, kPatchSide, 16) * read_pooling_side(config);
  const int64_t coordinates = read_coordinates(m, "mm_posemb_size", 1120);
  // transformers has the two axes' rows in turn.
  tower.positions.step = m.is_gguf() ? 1 : 2;
  tower.positions.second_axis = m.is_gguf() ? coordinates : 1;
  read_gemma4_rules(m, coordinates);

  Value x = layer_norm(m, m.patches(), {"embed_vision.patch_ln1", "v.patch_norm.1"}, kNorm);
  x = m.linear(x, {"embed_vision.patch_dense", "v.patch_embd"}, width, Bias::yes, Role::precise);
  x = layer_norm(m, x, {"embed_vision.patch_ln2", "v.patch_norm.2"}, kNorm);
  x = x + m.positions({"embed_vision.pos_embedding", kPositionTable.gguf},
                      m.is_gguf() ? std::vector<int64_t>{2, coordinates, width}
                                  : std::vector<int64_t>{coordinates, 2, width});
  m.end_body(layer_norm(m, x, {"embed_vision.pos_norm", "v.patch_norm.3"}, kNorm));
  project_tokens(
      m, static_cast<float>(
             config.number({"rms_norm_eps", "attention.layer_norm_epsilon"}, bounds::kEpsilon)
                 .value_or(1e-6)));
}

}  // namespace tandem
