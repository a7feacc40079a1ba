#pragma once

#include "models/builder/model_builder.h"

namespace tandem {

// What rope_table() gave for a layer's queries and keys. A layer without positions has neither.
struct Angles {
  Angles() = default;
  Angles(Value both) : queries(both), keys(both) {}

  std::optional<Value> queries;
  std::optional<Value> keys;
};

// Records a whole attention block, from its input through its output matrix. A model whose block
// differs builds its own from the steps below.
Value attention(const Scope& layer, const AttentionConfig& a, const Angles& angles, Value h);

// Lists the rows `within` each head. The first `paired` of those turn in adjacent pairs, and are
// ordered as RoPE takes them: the first of every pair, then the second.
std::vector<int64_t> rows_of_heads(int heads, int head_dim, IndexRange within, int paired = 0);

struct Qkv {
  Value q;
  Value k;
  Value v;
};

Qkv project_qkv(const Scope& layer, const AttentionConfig& a, Value h);
// Projects the queries, the keys or the values alone.
Value project_heads(const Scope& layer, const AttentionConfig& a, Value h, Name name, int heads);
// Projects the gates of a model that has them among its queries.
Value project_gates(const Scope& layer, const AttentionConfig& a, Value h);

// Applies the norm that `a` has for queries or keys, and then RoPE, each if there is one.
Value place_heads(const Scope& layer, const AttentionConfig& a, std::optional<Value> angles,
                  Value x, Name norm);
Qkv place_qk(const Scope& layer, const AttentionConfig& a, const Angles& angles, Qkv qkv);

// Attends to this layer's keys, which it caches unless the model is an encoder.
Value self_attention(const Scope& layer, const AttentionConfig& a, const Qkv& qkv);
// These two are its halves, for a model whose layers share keys or have sinks.
KeySource cache_keys(const Scope& layer, const AttentionConfig& a, Value k, Value v);
Value attend(const AttentionConfig& a, Value q, KeySource keys, const Vector* sinks = nullptr);

// In the last layer this keeps only the output rows, since nothing reads the others once the
// layer's state is kept. Adding the result to the residual stream then cuts that too.
Value wanted_rows(const Scope& layer, Value x);

// Applies wanted_rows() and the output matrix.
Value attention_output(const Scope& layer, const AttentionConfig& a, Value attended);

}  // namespace tandem
