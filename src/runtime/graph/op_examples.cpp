#include "runtime/graph/op_examples.h"

#include "runtime/graph/layer_state.h"

namespace tandem {
namespace {

constexpr int kWidth = OpExample::kWidth;

// Records latent attention over chosen runs of positions, and plain attention over chosen blocks.
Value attend_sparsely(OpExample& example, Value x, tandem_type type, int run) {
  auto& [g, make, state] = example;
  const Value h = g.rms_norm(x, example.norm(kWidth));
  const Value keys = g.rope(h, g.rope_table_by_runs(make.vector(kWidth / 2, 0, 1), 1, run));
  const Value heads = g.concatenate(h, keys);
  const Choice runs =
      g.choose(heads, g.slice(h, 3, 2), keys, add_index_layer(state, type, {kWidth, run}), 3);
  const tandem_entry_layer& latents = add_entry_layer(state, type, 1, kWidth / 4, kWidth);
  g.cache(g.slice(keys, 0, kWidth / 4), h, latents);
  const Value absorbed = g.linear(heads, {&make.matrix(DType::q8_0, 2 * kWidth, kWidth, 2)});
  const Value attended = g.attention({g.slice(h, 0, kWidth / 2), absorbed}, latents, runs, 0.2F);
  if (run > 1) return x + g.slice(attended, kWidth / 2, kWidth);
  const Choice blocks = g.choose(h, std::nullopt, keys,
                                 add_index_layer(state, type, {kWidth, 1, kPagePositions, 1}), 2);
  return x + g.attention(g.slice(attended, kWidth / 2, kWidth),
                         g.cache(keys, h, add_kv_layer(state, type, 1, kWidth)), blocks, 0.2F);
}

}  // namespace

Linear OpExample::linear(DType type, int rows, int columns) {
  return {&make.matrix(type, rows, columns), &make.vector(rows, -1, 1)};
}

Norm OpExample::norm(int width) { return {&make.vector(width, 0.5F, 1.5F), 1e-5F}; }

// Every type of weight serves as a matrix and as an embedding.
Value linear_example(OpExample& example, Value x) {
  constexpr int kLongBlock = 256;
  Recorder& g = example.g;
  const Weight& table = example.make.matrix(DType::q8_0, OpExample::kVocabulary, kLongBlock);
  const Value wide = g.rms_norm(g.embed_tokens(table), example.norm(kLongBlock));
  for (const DType type : kAllDTypes) {
    const bool long_blocks = block_values(type) == kLongBlock;
    const Linear layer = example.linear(type, kWidth, long_blocks ? kLongBlock : kWidth);
    const Value input = long_blocks ? wide : g.rms_norm(x, example.norm(kWidth));
    x = x + g.linear(input + g.embed_tokens(*layer.weight), layer);
  }
  return x;
}

// Records a layer for each format of the KV cache, with everything that fusion can add to its ops.
Value attention_example(OpExample& example, Value x) {
  auto& [g, make, state] = example;
  const Value table = g.rope_table(make.vector(kWidth / 2, 0, 1), 1);
  for (const tandem_type kv_type : {TANDEM_F32, TANDEM_F16, TANDEM_Q8}) {
    const tandem_kv_layer& cache = add_kv_layer(state, kv_type, 1, kWidth);
    const Value h =
        g.layer_norm(x, {example.norm(kWidth).gain, 1e-5F, &make.vector(kWidth, -1, 1)});
    const Value q = g.linear(h, example.linear(DType::q8_0, 2 * kWidth, kWidth));
    const Value k = g.linear(h, example.linear(DType::q8_0, kWidth, kWidth));
    const Value v = g.linear(h, example.linear(DType::q4_0, kWidth, kWidth));
    const Mask mask = kv_type == TANDEM_F16 ? Mask::causal() : Mask::last(12);
    const Value attended = g.attention(g.rope(g.rms_norm(q, example.norm(kWidth)), table),
                                       g.cache(g.rope(k, table), v, cache), mask, 0.2F,
                                       kv_type == TANDEM_F32 ? &make.vector(2, -1, 1) : nullptr);
    const tandem_activation activation = kv_type == TANDEM_F16 ? TANDEM_SILU : TANDEM_GELU_TANH;
    x = g.activate(g.linear(attended, example.linear(DType::q8_0, kWidth, 2 * kWidth)),
                   activation) *
        g.linear(attended, example.linear(DType::q8_0, kWidth, 2 * kWidth));
  }
  return x;
}

// Records the layouts that only quantised safetensors have, and each format of their scales.
Value affine_example(OpExample& example, Value x) {
  Recorder& g = example.g;
  const Value wide = g.rms_norm(g.concatenate(x, x), example.norm(2 * kWidth));
  x = x + g.linear(wide, example.linear(DType::nvfp4, kWidth, 2 * kWidth));
  for (size_t i = 0; i < kAffineBits.size(); ++i) {
    const DType type = *affine_type(kAffineBits[i], 2 * kWidth, static_cast<ScaleFormat>(i % 5));
    x = x + g.linear(wide, example.linear(type, kWidth, 2 * kWidth));
  }
  return x;
}

// Records every rotated weight, and attention over a rotated cache with a block and a half to a
// head. Sparse attention over rotated caches follows.
Value rotated_example(OpExample& example, Value x) {
  constexpr int kWide = TANDEM_ROTATED_BLOCK;
  constexpr int kHead = kWide + kWidth;
  auto& [g, make, state] = example;
  const auto project = [&](Value input, DType type, int rows) {
    return example.g.linear(input, example.linear(type, rows, static_cast<int>(input.width())));
  };
  const Value table = g.embed_tokens(make.matrix(DType::rotated8, OpExample::kVocabulary, kWide));
  const Value h = g.rms_norm(g.concatenate(x, x) + table, example.norm(kWide));
  const Value wide = project(project(h, DType::rotated8, kWide), DType::rotated4, kWide);
  const Value q = project(wide, DType::rotated5, kHead);
  const Value k = g.concatenate(wide, x);
  const KeySource keys = g.cache(k, q, add_kv_layer(state, TANDEM_ROTATED_Q8, 1, kHead));
  const Value attended = g.attention(q, keys, Mask::last(40), 0.1F) +
                         g.attention(q, keys, Mask::last(4), 0.1F, nullptr, 2);
  x = x + project(g.slice(attended, kWidth, kWide), DType::rotated6, kWidth);
  return attend_sparsely(example, x, TANDEM_ROTATED_Q8, 1);
}

Value concatenate_example(OpExample& example, Value x) {
  return example.g.slice(example.g.concatenate(x, x), 5, kWidth);
}

// Records every op on images, and every activation that the text examples leave out.
Value convolve_example(OpExample& example, Value x) {
  constexpr Extent kExtent{3, 3};
  auto& [g, make, state] = example;
  Value image = g.embed_positions(make.matrix(DType::f16, OpExample::kPositions, kWidth), kExtent);
  image = g.group_norm(image, {example.norm(kWidth).gain, 1e-5F, &make.vector(kWidth, -1, 1)}, 4);
  image = g.activate(image, TANDEM_GELU_QUICK);
  const Value small =
      g.convolve(image, example.linear(DType::f16, kWidth, 9 * kWidth), Stride::halving(kExtent));
  const Value keys =
      g.activate(g.linear(small, example.linear(DType::bf16, kWidth, kWidth)), TANDEM_RELU);
  image = g.attention(image, keys, small, 2, Mask::none());
  const Value mixed = g.linear(image, example.linear(DType::f32, kWidth, kWidth));
  g.offer(Capability::hidden_states, g.activate(mixed, TANDEM_GELU_ERF) + image);
  return x;
}

Value scale_example(OpExample& example, Value x) { return example.g.cap(0.75F * x, 3); }

Value experts_example(OpExample& example, Value x) {
  constexpr int kExperts = 3;
  Recorder& g = example.g;
  SyntheticWeights& make = example.make;
  const auto stack = [&] { return Linear{&make.stack(DType::q4_0, kExperts, kWidth, kWidth)}; };
  const Value logits = g.slice(x, 5, kExperts);
  const Value routes = g.route(logits, {2, false, &make.vector(kExperts, 1, 2)});
  x = x + g.experts(x, routes, {stack(), stack(), stack(), TANDEM_SILU, 2});
  const Value biased = g.route(logits, {2, true, nullptr, true, &make.vector(kExperts, -1, 1)});
  return x + g.cap(g.experts(x, biased, {stack(), {}, stack(), TANDEM_RELU_SQUARED}), 1);
}

Value delta_rule_example(OpExample& example, Value x) {
  constexpr DeltaShape kShape{1, 1, kWidth / 4, kWidth / 2};
  auto& [g, make, state] = example;
  const Value one = g.activate(g.slice(x, 0, 1), TANDEM_SIGMOID);
  const DeltaWeights weights{&make.vector(TANDEM_DELTA_TAPS * kWidth, -1, 1),
                             &make.vector(1, -1, 0), &make.vector(1, -1, 1),
                             example.norm(kShape.value_dim)};
  const Value gates = g.slice(x, 1, kShape.value_dim);
  const Value mixed =
      g.delta_rule({x * one, one, one, gates}, weights, add_delta_layer(state, kShape));
  return g.concatenate(gates, mixed);
}

Value causal_convolve_example(OpExample& example, Value x) {
  constexpr int kTaps = 3;
  auto& [g, make, state] = example;
  const Value gate = g.activate(x, TANDEM_SIGMOID);
  return g.gated_causal_convolve(
      x, gate, gate,
      {&add_conv_layer(state, kWidth, kTaps), &make.vector(kTaps * kWidth, -1, 1),
       &make.vector(kWidth, -1, 1), TANDEM_SOFTPLUS});
}

Value selective_scan_example(OpExample& example, Value x) {
  constexpr ScanShape kShape{2, kWidth / 4, 1, kWidth / 4};
  auto& [g, make, state] = example;
  const auto each_head = [&] { return &example.make.vector(kShape.heads, -1, 0); };
  const Value steps = g.slice(x, 0, kShape.heads);
  const Value gates = g.slice(x, 1, kShape.inner_width());
  const Value scanned = g.selective_scan(x, steps, gates, {each_head(), each_head(), each_head()},
                                         add_scan_layer(state, kShape));
  return g.grouped_rms_norm(g.concatenate(scanned * steps, gates), example.norm(kWidth), 2);
}

Value sparse_attention_example(OpExample& example, Value x) {
  return attend_sparsely(example, x, TANDEM_F16, 4);
}

Value sum_example(OpExample& example, Value x) {
  Recorder& g = example.g;
  const Value roots = g.activate(g.sum_each_head(x, kWidth / 2, 0.1F), TANDEM_SIGNED_ROOT);
  return g.sum_heads(g.concatenate(x, g.gate_capped(x * roots, x, TANDEM_GELU_QUICK, 1)), kWidth,
                     0.5F);
}

// Records all that images and sound add to a model of text.
Value insert_example(OpExample& example, Value x) {
  auto& [g, make, state] = example;
  const Value h = g.clamp(g.add_given(g.insert_given(x), kWidth), make.vector(1, -1, -0.5F),
                          make.vector(1, 0.5F, 1));
  const Value table =
      g.rope_table_by_axes(make.vector(kWidth / 2, 0, 1), 1, make.vector(kWidth / 2, 0, 2.9F));
  const KeySource keys = g.cache(g.rope(h, table), h, add_kv_layer(state, TANDEM_F16, 1, kWidth));
  for (const Mask mask : {Mask{TANDEM_MASK_WINDOW, 12, false, true}, Mask{TANDEM_MASK_SEGMENT, 0},
                          Mask{TANDEM_MASK_PREFIX, 7}}) {
    x = x + g.attention(h, keys, mask, 0.2F);
  }
  return x;
}

}  // namespace tandem
