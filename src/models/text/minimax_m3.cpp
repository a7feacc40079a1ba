// MiniMax M3 has capped gates in every MLP, and experts that are chosen by sigmoids. In most layers
// an indexer chooses, for each KV head, the blocks of positions that attention reads.

#include "base/error.h"
#include "models/architectures.h"
#include "models/layers/experts.h"
#include "models/text/llama.h"

namespace tandem {
namespace {

// Its files name an activation that transformers ignores.
constexpr TransformerDefaults kMiniMaxM3Defaults{
    .keys = {.mlp_size = "dense_intermediate_size", .activation = ""},
    .vocab_size = 200064,
    .hidden_size = 6144,
    .mlp_size = 12288,
    .layers = 60,
    .heads = 64,
    .kv_heads = 4,
    .head_dim = 128,
    .context_length = 524288,
    .activation = TANDEM_GELU_QUICK,
    .rope_base = 0,
    .end_token = 200020};

struct BlockIndexer {
  IndexShape shape;
  int chosen = 0;
  std::vector<bool> in_layer;
};

TransformerConfig read_minimax_m3(ModelBuilder& m) {
  Config& config = m.config();
  TransformerConfig c = read_transformer_config(m, kMiniMaxM3Defaults);
  config.allow_only({{"use_gemma_norm", "true"},
                     {"use_qk_norm", "true"},
                     {"qk_norm_type", R"("per_head")"},
                     {"attention_output_gate", "false"},
                     {"swiglu_alpha", "1.702"}});
  c.norm.zero_centered = true;
  c.attention.qk_norm = QkNorm::each_head;
  c.mlp.limit =
      static_cast<float>(number_in(config.json("swiglu_limit"), bounds::kPositive).value_or(7));
  const double head_dim = c.attention.head_dim;
  const double turning = number_in(config.json("rotary_dim"), {2, head_dim}).value_or(head_dim);
  c.rope = read_rope(config, c, {.base = 5e6, .share = turning / head_dim});
  return c;
}

std::vector<bool> read_indexed_layers(Config& config, const JsonValue& nested,
                                      const std::vector<bool>& dense) {
  const auto layers = static_cast<int>(dense.size());
  std::vector<bool> sparse = layers_of_kind(config, "indexed_attention", 1, layers);
  const JsonValue listed = nested["sparse_attention_freq"];
  if (config.is_gguf()) {
    const std::vector<int> types =
        config.gguf().per_layer("attention.indexer.types", {0, 1}, layers, -1);
    for (int i = 0; i < layers; ++i) sparse[i] = types[i] < 0 ? !dense[i] : types[i] == 1;
  } else if (listed.is_set() && !config.json("layer_types").is_set()) {
    const std::vector<JsonValue> items = listed.items();
    if (std::ssize(items) != layers)
      listed.expect(fmt::format("one value for each of {} layers", layers));
    for (int i = 0; i < layers; ++i) sparse[i] = items[i].integer().value_or(0) != 0;
  }
  return sparse;
}

BlockIndexer read_block_indexer(Config& config, const TransformerConfig& c,
                                const std::vector<bool>& dense) {
  // Checkpoints nest these settings, and transformers writes them flat.
  const JsonValue nested = config.json("sparse_attention_config");
  refuse_any(nested,
             std::array{Unsupported{"sparse_init_block", "0"},
                        Unsupported{"sparse_score_type", R"("max")"}},
             "Use a model that chooses its blocks as MiniMax M3 does.");
  const auto size = [&](std::string_view inner, Key key, Bounds bounds, int json_default) {
    return integer_in(nested[inner], bounds).value_or(config.size(key, bounds, json_default));
  };
  BlockIndexer indexer;
  const int heads = size("sparse_num_index_heads",
                         {"index_n_heads", "attention.indexer.head_count"}, bounds::kIndexHeads, 4);
  IndexShape& shape = indexer.shape;
  shape.dim = size("sparse_index_dim", {"index_head_dim", "attention.indexer.key_length"},
                   bounds::kHeadDim, 128);
  shape.block_keys = size("sparse_block_size", {"index_block_size", "attention.indexer.block_size"},
                          {1, 4096}, 128);
  indexer.chosen =
      size("sparse_topk_blocks", {"index_topk_blocks", "attention.indexer.top_k"}, {1, 4096}, 16);
  shape.local_blocks =
      size("sparse_local_block", {"index_local_blocks", "attention.indexer.local_blocks"},
           {1, 1.0 * indexer.chosen}, 1);
  indexer.in_layer = read_indexed_layers(config, nested, dense);
  if (std::ranges::count(indexer.in_layer, true) > 0 &&
      (std::ranges::count(c.kv_heads, heads) < c.layers || shape.dim < c.rope.dimensions ||
       shape.block_keys % kPagePositions != 0)) {
    fail(
        "{}: an indexer with {} heads of {} values and blocks of {} is not supported. Use one with "
        "a head for each key-value head, "
        "at least {} values, and blocks of a multiple of {}.",
        config.file_name(), heads, shape.dim, shape.block_keys, c.rope.dimensions, kPagePositions);
  }
  return indexer;
}

Value attend_to_blocks(const Scope& layer, const AttentionConfig& a, const BlockIndexer& indexer,
                       Value angles, Value h) {
  Recorder& g = *h.recorder;
  const int dim = indexer.shape.dim;
  const Qkv qkv = project_qkv(layer, a, h);
  Value q = layer.linear(h, {"self_attn.index_q_proj", "indexer.q_proj"}, int64_t{a.kv_heads} * dim,
                         Bias::no, Role::sensitive);
  Value k =
      layer.linear(h, {"self_attn.index_k_proj", "indexer.k_proj"}, dim, Bias::no, Role::sensitive);
  q = g.rope(rms_norm(layer, q, {"self_attn.index_q_norm", "indexer.q_norm"}, a.norm, dim), angles,
             dim);
  k = g.rope(rms_norm(layer, k, {"self_attn.index_k_norm", "indexer.k_norm"}, a.norm), angles, dim);
  const Choice blocks =
      g.choose(q, std::nullopt, k, layer.model().add_index_cache(indexer.shape), indexer.chosen);
  const Qkv placed = place_qk(layer, a, angles, qkv);
  const KeySource keys = cache_keys(layer, a, placed.k, placed.v);
  return attention_output(layer, a,
                          g.attention(placed.q, keys, blocks, usual_attention_scale(a.head_dim)));
}

}  // namespace

void record_minimax_m3(ModelBuilder& m) {
  Config& config = m.config();
  const TransformerConfig c = read_minimax_m3(m);
  ExpertsConfig e = read_experts(config, c,
                                 {.count = 128,
                                  .used = 4,
                                  .size = 3072,
                                  .size_key = {kMlpSizeKey.json, "expert_feed_forward_length"},
                                  .sigmoid = true,
                                  .scale = 2});
  e.limit = c.mlp.limit;
  e.shared_size = m.is_gguf() ? e.size * config.gguf().size("expert_shared_count", {0, 64})
                              : config.size({"shared_intermediate_size", ""}, bounds::kFfn, 3072);
  const std::vector<bool> dense = read_dense_layers(config, c.layers, 0);
  const BlockIndexer indexer = read_block_indexer(config, c, dense);
  unify_expert_names(m);
  if (!m.is_gguf()) m.tensors().rename("self_attn.indexer.", "self_attn.index_");
  skip_prediction_layers(m, c.layers);
  m.tensors().skip_prefix("mtp.");

  const Value angles = rope_table(m, c.rope);
  const auto mixer = [&](const Scope& layer, int i, Value h) {
    const AttentionConfig a = c.attention_of(i);
    return indexer.in_layer[i] ? attend_to_blocks(layer, a, indexer, angles, h)
                               : attention(layer, a, angles, h);
  };
  const auto mlp = [&](const Scope& layer, int i, Value h) {
    return dense[i] ? gated_mlp(layer, c.mlp_of(i), h) : mixture(layer, e, h);
  };
  record_llama_layers(m, c, {.mixer = mixer, .mlp = mlp});
}

}  // namespace tandem
