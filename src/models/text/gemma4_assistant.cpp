// Gemma 4's assistant is a few narrow layers that have only queries. Each reads the keys and values
// of its target's last layer of the same kind.

#include <algorithm>

#include "base/error.h"
#include "models/text/gemma4.h"

namespace tandem {
namespace {

const Node& last_attention_like(ModelBuilder& m, const AttentionConfig& a) {
  const std::vector<Node>& nodes = m.head_target()->graph->nodes;
  const auto found = std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node& node) {
    return node.kind == TANDEM_OP_ATTENTION && (node.window > 0) == (a.window > 0);
  });
  if (found == nodes.rend() || found->head_dim != a.head_dim || a.heads % found->kv->heads != 0) {
    fail("{}: its heads do not fit the model's. Use the model that it was made for.",
         m.config().file_name());
  }
  return *found;
}

Value attend_to_target(const Scope& layer, const Gemma4Config& c, int index, Value h) {
  ModelBuilder& m = layer.model();
  AttentionConfig a = c.attention_of(index);
  a.head_dim = c.head_dims[index];
  const Node& theirs = last_attention_like(m, a);
  Rope rope = a.window > 0 ? c.window_rope : c.rope;
  rope.dimensions = a.head_dim;
  const Value angles = rope_table_by_coordinate(m, rope, /*scalable=*/a.window == 0);
  const Value q =
      place_heads(layer, a, angles, project_heads(layer, a, h, a.names.q, a.heads), a.names.q_norm);
  // The window ends at the newest token, which has no key yet.
  if (a.window > 0) a.window = std::max(1, std::min(a.window, theirs.window) - 1);
  return attention_output(layer, a, attend(a, q, {TANDEM_KEYS_FROM_PAGES, theirs.kv}));
}

// The target may have balanced its keys, which queries have to undo.
void match_key_balance(Graph& graph, const Graph& target) {
  for (Node& node : graph.nodes) {
    for (const Node& theirs : target.nodes) {
      if (node.kind == TANDEM_OP_ATTENTION && theirs.kind == node.kind && theirs.kv == node.kv)
        node.vectors[2] = theirs.vectors[2];
    }
  }
}

}  // namespace

Graph record_gemma4_assistant(ModelBuilder& m) {
  const Gemma4Config c = read_gemma4(m);
  const HeadTarget& target = *m.head_target();
  const int width = target.info.hidden_size;
  Recorder& g = m.graph();

  const Value state = g.input(width);
  const Value token = root_of(width) * g.embed_tokens(*target.embedding);
  Value x = m.linear(g.concatenate(token, state), {"pre_projection", "nextn.pre_projection"},
                     c.hidden_size);
  for (int i = 0; i < c.layers; ++i) {
    const Scope layer = m.layer(i);
    Value h = attend_to_target(layer, c, i, rms_norm(layer, x, kAttentionNorm, c.norm));
    x = x + rms_norm(layer, h, kPostAttentionNorm, c.norm);
    h = gated_mlp(layer, c.mlp_of(i), rms_norm(layer, x, kGemmaMlpNorm, c.norm));
    x = scale_layer_output(layer, x + rms_norm(layer, h, kPostMlpNorm, c.norm));
  }
  const Value hidden = rms_norm(m, x, kFinalNorm, c.norm);
  // Some assistants can score just a few clusters of tokens. Scoring all gives those the same.
  const Module output =
      m.module(m.has(kOutput) ? kOutput : kEmbedding, {target.info.vocab_size, c.hidden_size});
  lm_head(m, hidden, m.load(output, Role::matrix));
  g.tap(m.linear(hidden, {"post_projection", "nextn.post_projection"}, width));
  Graph graph = m.finish_graph();
  match_key_balance(graph, *target.graph);
  return graph;
}

}  // namespace tandem
