#include "models/layers/token_indexer.h"

#include "base/error.h"
#include "models/layers/attention.h"
#include "models/layers/windows.h"

namespace tandem {
namespace {

std::vector<bool> periodic_indexers(int layers, int period, int offset) {
  std::vector<bool> found(layers);
  for (int i = 0; i < layers; ++i) found[i] = std::max(i - offset + 1, 0) % period == 0;
  return found;
}

std::vector<bool> read_json_indexers(Config& config, int layers) {
  const JsonValue listed =
      first_set(config.json("indexer_types"), config.json("index_topk_pattern"));
  if (!listed.is_set()) {
    const int period =
        integer_in(config.json("index_topk_freq"), {0, bounds::kLayers.most}).value_or(1);
    const int offset =
        integer_in(config.json("index_skip_topk_offset"), {0, bounds::kLayers.most}).value_or(2);
    return periodic_indexers(layers, std::max(period, 1), offset);
  }
  std::vector<std::string> kinds;
  if (listed.is_array()) {
    for (const JsonValue& item : listed.items()) kinds.push_back(item.string().value_or(""));
  } else {
    for (const char letter : listed.string().value_or(""))
      kinds.emplace_back(letter == 'F' ? "full" : letter == 'S' ? "shared" : "");
  }
  if (std::ssize(kinds) != layers ||
      std::ranges::count(kinds, "full") + std::ranges::count(kinds, "shared") != layers)
    listed.expect(fmt::format("full or shared for each of {} layers", layers));
  std::vector<bool> found(layers);
  for (int i = 0; i < layers; ++i) found[i] = kinds[i] == "full";
  return found;
}

std::vector<bool> read_gguf_indexers(GgufKeys& keys, const TransformerConfig& c) {
  constexpr std::string_view kTypes = "attention.indexer.types";
  if (keys.has(kTypes)) {
    const std::vector<int> listed = keys.per_layer(kTypes, {0, 1}, c.layers);
    return {listed.begin(), listed.end()};
  }
  // The first files of GLM-5.2 lack the key. Only their context tells them from those of GLM-5.
  return periodic_indexers(c.layers, c.context_length >= 1 << 20 ? 4 : 1, 3);
}

}  // namespace

TokenIndexer read_token_indexer(ModelBuilder& m, const TransformerConfig& c,
                                TokenIndexer defaults) {
  Config& config = m.config();
  TokenIndexer indexer = std::move(defaults);
  indexer.heads = config.size({"index_n_heads", "attention.indexer.head_count"},
                              bounds::kIndexHeads, indexer.heads);
  indexer.rotary_dim = c.rope.dimensions;
  indexer.dim = config.size({"index_head_dim", "attention.indexer.key_length"},
                            {1.0 * indexer.rotary_dim, bounds::kHeadDim.most}, 128);
  indexer.chosen =
      config.size({"index_topk", "attention.indexer.top_k"}, bounds::kChosenKeys, 2048);
  indexer.paired = config.json("indexer_rope_interleave").boolean().value_or(indexer.paired);
  indexer.in_layer =
      m.is_gguf() ? read_gguf_indexers(config.gguf(), c) : read_json_indexers(config, c.layers);
  layers_of_kind(config, "indexed_attention", 1, c.layers);
  if (!indexer.in_layer.front() || indexer.dim < indexer.rotary_dim) {
    fail(
        "{}: the first layer needs an indexer, with heads of at least {} values. Correct the "
        "settings.",
        config.file_name(), indexer.rotary_dim);
  }
  for (int i = 0; i < c.layers; ++i) {
    if (!indexer.in_layer[i]) m.layer(i).skip({"self_attn.indexer", "indexer"});
  }
  return indexer;
}

// The scores lack their positive factors, which change no choice.
Choice choose_tokens(const Scope& layer, const TokenIndexer& indexer, Value angles, Value h,
                     Value queries) {
  ModelBuilder& m = layer.model();
  Recorder& g = m.graph();
  const auto turning = [&](Name name, int heads, std::vector<int64_t> shape, Bias bias = Bias::no) {
    shape.insert(shape.begin(), int64_t{heads} * indexer.dim);
    Module module = layer.module(name, shape, bias);
    if (!indexer.paired) return module;
    return layer.picked(module, name.gguf,
                        rows_of_heads(heads, indexer.dim, {0, indexer.dim}, indexer.rotary_dim));
  };
  const Module norm = turning({"self_attn.indexer.k_norm", "indexer.k_norm"}, 1, {}, Bias::yes);
  Value k = layer.linear(h, turning({"self_attn.indexer.wk", "indexer.attn_k"}, 1, {h.width()}),
                         Role::sensitive);
  k = g.layer_norm(k, {&m.vector({norm.name + ".weight", norm.weight}), 1e-6F,
                       &m.vector({norm.name + ".bias", *norm.bias})});
  const Value weights = layer.linear(h, {"self_attn.indexer.weights_proj", "indexer.proj"},
                                     indexer.heads, Bias::no, Role::precise);
  const Value q = layer.linear(
      queries,
      turning({"self_attn.indexer.wq_b", "indexer.attn_q_b"}, indexer.heads, {queries.width()}),
      Role::sensitive);
  const Value turned = g.rope(q, angles, indexer.dim);
  return g.choose(turned, weights, g.rope(k, angles, indexer.dim), m.add_index_cache({indexer.dim}),
                  indexer.chosen);
}

}  // namespace tandem
