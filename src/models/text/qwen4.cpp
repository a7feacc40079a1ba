// Qwen3.8-Flash-Next is Qwen3.5 with several residual streams. An indexer chooses the runs of
// tokens that attention reads, and an early layer adds embeddings of n-grams.

#include "base/error.h"
#include "models/architectures.h"
#include "models/layers/delta_net.h"
#include "models/layers/ngram_embedding.h"
#include "models/layers/streams.h"
#include "models/text/qwen35.h"

namespace tandem {
namespace {

struct RunIndexer {
  int heads = 0;
  int dim = 0;
  int run = 0;     // The tokens whose mean is one key.
  int chosen = 0;  // Counted in runs.
};

RunIndexer read_run_indexer(Config& config, const TransformerConfig& c) {
  constexpr Bounds kRun{1, TANDEM_MAX_CONV_TAPS};
  RunIndexer indexer;
  indexer.heads =
      config.size({"indexer_n_heads", "attention.indexer.head_count"}, bounds::kIndexHeads, 0);
  indexer.dim = config.size({"indexer_head_dim", "attention.indexer.key_length"},
                            {1.0 * c.rope.dimensions, bounds::kHeadDim.most}, 0);
  indexer.run =
      config.is_gguf()
          ? std::ranges::max(config.gguf().per_layer("attention.compress_ratios", {0, kRun.most},
                                                     c.layers + c.prediction_layers))
          : config.size({"indexer_compress_ratio", ""}, kRun, 0);
  const int budget =
      config.size({"indexer_budget", "attention.indexer.top_k"}, bounds::kChosenKeys, 0);
  config.allow_only({{"indexer_kv_heads", "1"}});
  if (config.is_gguf() && indexer.run == 0) {
    fail(
        "{}: 'attention.compress_ratios' is 0 in every layer, so its indexer has no runs to "
        "choose. Use another conversion, or the model's safetensors.",
        config.file_name());
  }
  if (indexer.run == 0 || kPagePositions % indexer.run != 0 || budget % indexer.run != 0) {
    fail(
        "{}: an indexer that chooses {} tokens in runs of {} is not supported. Use a model whose "
        "runs divide both that and {}.",
        config.file_name(), budget, indexer.run, kPagePositions);
  }
  indexer.chosen = budget / indexer.run;
  return indexer;
}

// What every attention layer turns by.
struct RunAngles {
  Value tokens;
  Value runs;
};

Choice choose_runs(const Scope& layer, const RunIndexer& indexer, const NormConfig& norm,
                   const RunAngles& angles, Value h) {
  ModelBuilder& m = layer.model();
  Recorder& g = m.graph();
  const int64_t queries = int64_t{indexer.heads} * indexer.dim;
  const auto project = [&](const char* name, int64_t first, int64_t rows) {
    if (m.is_gguf()) return layer.linear(h, name, rows, Bias::no, Role::sensitive);
    const Module both =
        layer.module("self_attn.indexer.index_qk_proj", {queries + indexer.dim, h.width()});
    return layer.linear(h, layer.part(both, name, first, rows), Role::sensitive);
  };
  Value q = project("indexer.q_proj", 0, queries);
  Value k = project("indexer.k_proj", queries, indexer.dim);
  if (indexer.run > 1) {
    // Every position gets the mean of the last keys, and the last of a run stores it.
    const std::vector taps(indexer.run * indexer.dim, 1.0F / static_cast<float>(indexer.run));
    k = g.causal_convolve(
        k, {&add_conv_layer(m.description().state, indexer.dim, indexer.run), &m.constant(taps)});
  }
  q = g.rope(
      rms_norm(layer, q, {"self_attn.indexer.q_layernorm", "indexer.q_norm"}, norm, indexer.dim),
      angles.tokens, indexer.dim);
  k = g.rope(rms_norm(layer, k, {"self_attn.indexer.k_layernorm", "indexer.k_norm"}, norm),
             angles.runs, indexer.dim);
  return g.choose(q, std::nullopt, k, m.add_index_cache({indexer.dim, indexer.run}),
                  indexer.chosen);
}

Value attend_to_runs(const Scope& layer, const AttentionConfig& a, const RunIndexer& indexer,
                     const RunAngles& angles, Value h) {
  const Qkv qkv = place_qk(layer, a, angles.tokens, project_qkv(layer, a, h));
  const tandem_entry_layer& cache =
      layer.model().add_entry_cache(a.kv_heads, a.head_dim, a.head_dim);
  h.recorder->cache(qkv.k, qkv.v, cache);
  const Choice choice = choose_runs(layer, indexer, a.norm, angles, h);
  return gate_attention(
      layer, a, h,
      h.recorder->attention(EntryQueries{qkv.q}, cache, choice, usual_attention_scale(a.head_dim)));
}

// Returns the layers that embed n-grams, in ascending order.
std::vector<int> read_ngram_layers(Config& config, int layers) {
  constexpr size_t kMost = 8;
  std::set<int> found;
  const JsonValue listed = config.json("ple_layer_ids");
  for (const JsonValue& number : listed.items())
    found.insert(integer_in(number, {1, 1.0 * layers}).value_or(1) - 1);
  if (found.size() > kMost) listed.expect(fmt::format("at most {} layers", kMost));
  if (const std::vector<int64_t>* own = config.gguf().integers("ple.layers")) {
    if (own->size() != 1 || own->front() < 0 || own->front() >= layers)
      config.gguf().refuse("ple.layers");
    found.insert(static_cast<int>(own->front()));
  }
  return {found.begin(), found.end()};
}

// Its taps lie `spacing` positions apart, which is a longer convolution with zeros between them.
CausalConvolution spaced_convolution(const Scope& layer, int channels, int spacing) {
  ModelBuilder& m = layer.model();
  const int most = (TANDEM_MAX_CONV_TAPS - 1) / spacing + 1;
  const int taps = m.config().size({"ple_conv_kernel_size", "ple.conv_kernel"}, {2, 1.0 * most},
                                   std::min(most, 4));
  const std::string name = layer.stored_name({"ple.conv1d.weight", "ple_conv1d.weight"});
  const std::vector<float> stored = m.values(
      {layer.gguf_name("ple_conv1d.weight"), m.tensors().claim(name, {channels, taps}, true)});
  const int reach = (taps - 1) * spacing + 1;
  std::vector<float> spaced(static_cast<size_t>(reach) * channels);
  for (size_t i = 0; i < stored.size(); ++i)
    spaced[i % taps * spacing * channels + i / taps] = stored[i];
  return {&add_conv_layer(m.description().state, channels, reach), &m.constant(spaced), nullptr,
          TANDEM_SILU};
}

// Each stream takes the n-grams' value as far as it agrees with their key.
Value ngram_block(const Scope& layer, const TransformerConfig& c, const StreamsConfig& s, int index,
                  Value streams) {
  Config& config = layer.model().config();
  Recorder& g = *streams.recorder;
  const NgramHashes hashes = read_ngram_hashes(config, c.vocab_size, index);
  const int size = config.size({"ple_embed_dim", "embedding_length_per_layer_input"},
                               bounds::kHidden, c.hidden_size);
  if (!config.is_gguf() && size % hashes.heads() != 0)
    config.json("ple_embed_dim")
        .expect(fmt::format("a multiple of the {} heads of n-grams", hashes.heads()));
  const Value embedded =
      embed_ngrams(layer, hashes, config.is_gguf() ? size : size / hashes.heads());
  Value keys = layer.linear(embedded, {"ple.key_proj", "ple_key"}, streams.width());
  const Value value = layer.linear(embedded, {"ple.value_proj", "ple_value"}, c.hidden_size);
  keys = norm_streams(layer, keys, {"ple.norm_key", "ple_norm_key"}, s);
  const Value queries = norm_streams(layer, streams, {"ple.norm_query", "ple_norm_query"}, s);
  const Value scores =
      g.sum_each_head(keys * queries, c.hidden_size, usual_attention_scale(c.hidden_size));
  const Value gates = g.activate(g.activate(scores, TANDEM_SIGNED_ROOT), TANDEM_SIGMOID);
  const Value gated = in_each_stream(value, s.count) * gates;
  const Value normed = norm_streams(layer, gated, {"ple.norm_conv", "ple_norm_conv"}, s);
  return gated +
         g.causal_convolve(
             normed, spaced_convolution(layer, static_cast<int>(streams.width()), hashes.longest));
}

tandem_activation read_output_gate(Config& config) {
  const JsonValue name = config.json("output_gate_type");
  if (config.is_gguf() || name.string() == "sigmoid") return TANDEM_SIGMOID;
  if (!name.is_unset_or(R"("silu")")) name.expect("sigmoid or silu");
  return TANDEM_SILU;
}

}  // namespace

void record_qwen4_exp(ModelBuilder& m) {
  Config& config = m.config();
  const TransformerConfig c = read_qwen35(m, kQwen35MoeDefaults);
  const StreamsConfig s{
      config.size({"hc_count", "hyper_connection.count"}, {2, 16}, 4),
      config.size({"hc_lowrank", "hyper_connection.low_rank"}, bounds::kHidden, 320), c.norm};
  ExpertsConfig e = read_experts(config, c, {.count = 512, .used = 10, .size = 512});
  e.normalized = config.json("norm_topk_prob").boolean().value_or(true);
  const Block mlp = qwen35_mixture(m, c, e);
  const std::vector<bool> recurrent = read_recurrent_layers(config, c, "indexed_attention");
  const DeltaShape delta = read_delta_shape(config, true);
  const tandem_activation gate = read_output_gate(config);
  const RunIndexer indexer = read_run_indexer(config, c);
  const std::vector<int> ngram_layers = read_ngram_layers(config, c.layers);

  auto [x, output] = embed(m, c);
  x = in_each_stream(x, s.count);
  const RunAngles angles{rope_table(m, c.rope),
                         m.graph().rope_table_by_runs(m.constant(rope_frequencies(c.rope)),
                                                      rope_amplitude(c.rope.scaling), indexer.run)};
  for (int i = 0; i < c.layers; ++i) {
    const Scope layer = m.begin_layer(i, x);
    if (const auto found = std::ranges::find(ngram_layers, i); found != ngram_layers.end())
      x = x + ngram_block(layer, c, s, static_cast<int>(found - ngram_layers.begin()), x);
    x = pass_block(layer, s, {"attn_hyper_connection", "hc_attn"}, x, [&](Value h) {
      return recurrent[i] ? delta_net(layer, delta, c.norm.epsilon, h, gate)
                          : attend_to_runs(layer, c.attention_of(i), indexer, angles, h);
    });
    x = pass_block(layer, s, {"mlp_hyper_connection", "hc_ffn"}, x,
                   [&](Value h) { return mlp(layer, i, h); });
  }
  m.end_layers(x);
  lm_head(m, join_streams(m, s, {"hyper_connection_mixer", "output_hc"}, x), output);
}

}  // namespace tandem
