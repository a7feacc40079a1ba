#pragma once

// A decoder with made-up weights, and a way to run it that can vary everything that must not
// matter. It needs no file and no test framework, so that it also builds for another CPU.

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "base/mix.h"
#include "runtime/exec/eager.h"
#include "runtime/exec/plan.h"
#include "runtime/graph/layer_state.h"
#include "runtime/graph/recorder.h"
#include "runtime/graph/state_layout.h"
#include "runtime/packs/synthetic_weights.h"

namespace tandem::testing {

// Gives the same numbers on every platform, which the standard distributions do not promise.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(mix(seed)) {}
  int between(int lowest, int highest) {
    return lowest + static_cast<int>(mix(++state_) % (highest - lowest + 1));
  }
  template <class Choices>
  auto among(const Choices& choices) {
    return choices[between(0, static_cast<int>(std::size(choices)) - 1)];
  }

 private:
  uint64_t state_;
};

inline constexpr int kRandomVocabulary = 70;

// Every size, weight type and option comes from the seed. Only an even seed gives cache groups.
// Only a seed above 16 gives Mamba-2, capped scores, sigmoid routers and sparse attention.
class RandomModel {
 public:
  // A dense model has only what a GPU offers, and so nothing rotated.
  enum class Layers : uint8_t { any, dense };

  RandomModel(uint64_t seed, const Device& device, Layers layers = Layers::any)
      : has_groups_(seed % 2 == 0),
        is_dense_(layers == Layers::dense),
        has_everything_(!is_dense_ && seed > 16),
        dice_(seed),
        store_(device.packs, *device.pool),
        make_(store_, seed) {
    Recorder g;
    const int width = dice_.among(std::array{45, 64, 96, 256});
    Value x = g.embed_tokens(matrix(kRandomVocabulary, width));
    for (int layer = 0; layer < 2; ++layer) {
      x = x + attention(g, normalized(g, x, width), width);
      x = x + mlp(g, normalized(g, x, width), width);
    }
    if (!is_dense_ && has_groups_) x = x + delta_net(g, normalized(g, x, width), width);
    if (has_everything_ && has_groups_) x = x + mamba(g, normalized(g, x, width), width);
    if (!is_dense_ && seed % 3 != 1) x = x + experts(g, normalized(g, x, width), width);
    if (has_everything_) {
      x = x + attend_to_runs(g, normalized(g, x, width), width);
      x = x + attend_to_blocks(g, normalized(g, x, width), width);
    }
    state.place_groups();
    const Value hidden = normalized(g, g.output_rows(x), width);
    g.offer(Capability::logits, g.linear(hidden, linear(kRandomVocabulary, width)));
    graph = std::move(g).finish();
  }

  StateLayout state;
  Graph graph;

 private:
  bool flip() { return dice_.between(0, 1) == 1; }

  DType type_for(int columns) {
    if (!is_dense_ && columns % TANDEM_ROTATED_BLOCK == 0 && flip())
      return dice_.among(kRotatedDTypes);
    while (true) {
      const DType type = dice_.among(kAllDTypes);
      if (columns % block_values(type) == 0) return type;
    }
  }

  const Weight& matrix(int rows, int columns) {
    return make_.matrix(type_for(columns), rows, columns);
  }

  Linear linear(int rows, int columns) {
    return {&matrix(rows, columns), flip() ? &make_.vector(rows, -0.5F, 0.5F) : nullptr};
  }

  Norm norm(int width) { return {&make_.vector(width, 0.5F, 1.5F), 1e-5F}; }

  Value normalized(Recorder& g, Value x, int width) {
    Norm weights = norm(width);
    if (flip()) return g.rms_norm(x, weights);
    weights.bias = &make_.vector(width, -0.5F, 0.5F);
    return g.layer_norm(x, weights);
  }

  Value attention(Recorder& g, Value h, int width) {
    const int head_dim = dice_.among(std::array{10, 32, 48, 64});
    const int kv_heads = dice_.between(1, 2);
    const int heads = kv_heads * dice_.among(std::array{1, 2, 3, 7});
    Value q = g.linear(h, linear(heads * head_dim, width));
    Value k = g.linear(h, linear(kv_heads * head_dim, width));
    const Value v = g.linear(h, linear(kv_heads * head_dim, width));
    if (flip()) {
      q = g.rms_norm(q, norm(head_dim));
      k = g.rms_norm(k, norm(head_dim));
    }
    if (dice_.between(0, 3) > 0) {
      const Value table = g.rope_table(make_.vector(head_dim / (flip() ? 2 : 5), 0, 1), 1.1F);
      q = g.rope(q, table, head_dim);
      k = g.rope(k, table, head_dim);
    }
    const tandem_type type = !is_dense_ && flip()
                                 ? TANDEM_ROTATED_Q8
                                 : dice_.among(std::array{TANDEM_F32, TANDEM_F16, TANDEM_Q8});
    const Mask mask = flip() ? Mask::causal() : Mask::last(dice_.among(std::array{1, 5, 40, 270}));
    const KeySource keys = g.cache(k, v,
                                   mask.window > 0 && has_groups_
                                       ? add_kv_layer(state, type, kv_heads, head_dim, mask.window)
                                       : add_kv_layer(state, type, kv_heads, head_dim));
    const Vector* sinks = flip() ? &make_.vector(heads, -2, 2) : nullptr;
    const Value attended =
        g.attention(q, keys, mask, 0.25F, sinks, has_everything_ && flip() ? 2 : 0);
    return g.linear(attended, linear(width, heads * head_dim));
  }

  tandem_type cache_type() {
    return flip() ? TANDEM_ROTATED_Q8 : dice_.among(std::array{TANDEM_F32, TANDEM_F16});
  }

  // Latent attention, over the runs of positions that an indexer chooses, or over all.
  Value attend_to_runs(Recorder& g, Value h, int width) {
    const auto project = [&](int size) { return g.linear(h, linear(size, width)); };
    const int heads = dice_.among(std::array{1, 3, 20});
    const int key_dim = dice_.among(std::array{8, 64});
    const int rank = dice_.among(std::array{32, 128});
    const tandem_type type = cache_type();
    const tandem_entry_layer& latents = add_entry_layer(state, type, 1, key_dim, rank);
    const Value keys = project(key_dim);
    g.cache(keys, project(rank), latents);
    const EntryQueries queries{project(heads * key_dim), project(heads * rank)};
    std::optional<Choice> choice;
    if (dice_.between(0, 3) > 0) {
      const IndexShape shape{dice_.among(std::array{16, 64}), dice_.among(std::array{1, 4})};
      const int index_heads = dice_.among(std::array{3, 16});
      const Value index_queries = project(index_heads * shape.dim);
      const Value head_weights = project(index_heads);
      const Value index_keys = project(shape.dim);
      choice = g.choose(index_queries, head_weights, index_keys,
                        add_index_layer(state, type, shape), dice_.between(1, 70));
    }
    const Value attended = g.attention(queries, latents, choice, 0.1F);
    return g.linear(attended, linear(width, heads * rank));
  }

  Value attend_to_blocks(Recorder& g, Value h, int width) {
    const auto project = [&](int size) { return g.linear(h, linear(size, width)); };
    const int kv_heads = dice_.between(1, 2);
    const int heads = kv_heads * dice_.among(std::array{1, 5, 16});
    const int dim = dice_.among(std::array{16, 64});
    const tandem_type type = cache_type();
    const IndexShape shape{dim, 1, kPagePositions * dice_.between(1, 2), 1};
    const Value index_queries = project(kv_heads * dim);
    const Value index_keys = project(dim);
    const Choice blocks = g.choose(index_queries, std::nullopt, index_keys,
                                   add_index_layer(state, type, shape), dice_.between(1, 3));
    const Value keys = project(kv_heads * dim);
    const Value values = project(kv_heads * dim);
    const KeySource cached = g.cache(keys, values, add_kv_layer(state, type, kv_heads, dim));
    const Value attended = g.attention(project(heads * dim), cached, blocks, 0.25F);
    return g.linear(attended, linear(width, heads * dim));
  }

  Value mlp(Recorder& g, Value h, int width) {
    const int inner = dice_.among(std::array{50, 128, 256});
    Value up = g.linear(h, linear(inner, width));
    up = g.activate(up, flip() ? TANDEM_SILU : TANDEM_GELU_TANH);
    if (flip()) up = up * g.linear(h, linear(inner, width));
    return g.linear(up, linear(width, inner));
  }

  Value experts(Recorder& g, Value h, int width) {
    const int count = dice_.between(2, 9);
    const int inner = dice_.among(std::array{20, 64});
    const auto stack = [&](DType type, int rows, int columns) {
      return Linear{&make_.stack(type, count, rows, columns),
                    flip() ? &make_.vector(count * padded_width(rows), 0, 0.5F) : nullptr};
    };
    const Value logits = g.linear(h, linear(count, width));
    const int used = dice_.between(1, 2);
    const Vector* biases = has_everything_ && flip() ? &make_.vector(count, -1, 1) : nullptr;
    const Value routes = g.route(logits, {used, flip(), nullptr, biases != nullptr, biases});
    const DType type = type_for(width);
    const Value sum =
        g.experts(h, routes,
                  {stack(type, inner, width), stack(type, inner, width),
                   stack(type_for(inner), width, inner), TANDEM_SILU, flip() ? 0.0F : 1});
    return g.cap(sum, 5) * g.activate(g.slice(h, 3, 1), TANDEM_SIGMOID);
  }

  Value delta_net(Recorder& g, Value h, int width) {
    const DeltaShape shape{2, 2 * dice_.between(1, 2), dice_.among(std::array{12, 32}),
                           dice_.among(std::array{20, 64}), flip()};
    const int values = shape.value_heads * shape.value_dim;
    const int channels = 2 * shape.key_heads * shape.key_dim + values;
    const auto project = [&](int size) { return g.linear(h, linear(size, width)); };
    const DeltaInputs inputs{project(channels), project(shape.value_heads),
                             project(shape.value_heads), project(values)};
    const DeltaWeights weights{&make_.vector(TANDEM_DELTA_TAPS * channels, -1, 1),
                               &make_.vector(shape.value_heads, -0.1F, 0),
                               &make_.vector(shape.value_heads, -1, 1), norm(shape.value_dim)};
    const Value mixed = g.delta_rule(inputs, weights, add_delta_layer(state, shape));
    return g.linear(mixed, linear(width, values));
  }

  Value convolve(Recorder& g, Value x, std::optional<Value> gate) {
    const auto channels = static_cast<int>(x.width());
    const int taps = dice_.between(2, TANDEM_MAX_CONV_TAPS);
    const CausalConvolution convolution{
        &add_conv_layer(state, channels, taps), &make_.vector(taps * channels, -1, 1),
        flip() ? &make_.vector(channels, -1, 1) : nullptr, gate ? TANDEM_IDENTITY : TANDEM_SILU};
    return gate ? g.gated_causal_convolve(x, *gate, *gate, convolution)
                : g.causal_convolve(x, convolution);
  }

  // A gated convolution, and then a Mamba-2 block.
  Value mamba(Recorder& g, Value h, int width) {
    const ScanShape shape{2 * dice_.between(1, 2), dice_.among(std::array{20, 64}),
                          dice_.between(1, 2), dice_.among(std::array{5, 32})};
    h = convolve(g, h, g.activate(h, TANDEM_SIGMOID));
    const auto project = [&](int size) { return g.linear(h, linear(size, width)); };
    const Value channels = convolve(g, project(shape.channels()), std::nullopt);
    const Value steps = project(shape.heads);
    const Value gates = project(shape.inner_width());
    const ScanWeights weights{&make_.vector(shape.heads, -0.1F, 0),
                              &make_.vector(shape.heads, -1, 1), &make_.vector(shape.heads, -1, 1)};
    const Value scanned =
        g.selective_scan(channels, steps, gates, weights, add_scan_layer(state, shape));
    const Value mixed = g.grouped_rms_norm(scanned, norm(shape.inner_width()), shape.groups);
    return g.linear(mixed, linear(width, shape.inner_width()));
  }

  bool has_groups_;
  bool is_dense_;
  bool has_everything_;
  Dice dice_;
  WeightStore store_;
  SyntheticWeights make_;
};

inline std::vector<TokenId> random_tokens(Dice& dice, int count) {
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = dice.between(0, kRandomVocabulary - 1);
  return tokens;
}

struct RunStyle {
  bool replay = false;
  uint64_t shuffle = 0;  // If above 0, seeds the chunks, the batch mates and the pages.
};

struct RunResult {
  std::vector<uint32_t> bits;  // The bits of the logits after every token.
  int steps = 0;
  int shared_steps = 0;  // Steps that had a batch mate.
};

// Runs `tokens` through a model. Pages that nothing has written hold NaN.
inline RunResult run_tokens(const RandomModel& model, const Device& device,
                            std::span<const TokenId> tokens, RunStyle style) {
  struct Sequence {
    std::vector<TokenId> tokens;
    std::vector<int32_t> pages;
    std::vector<int32_t> group_table;
    std::vector<int32_t> working;
    int done = 0;
  };
  Dice dice(style.shuffle);
  std::vector<Sequence> sequences{{{tokens.begin(), tokens.end()}, {}, {}, {}}};
  for (int mate = 0; mate < (style.shuffle > 0 ? 2 : 0); ++mate) {
    sequences.push_back({random_tokens(dice, dice.between(30, 300)), {}, {}, {}});
  }
  int pages = 0;
  const auto groups = model.state.groups();
  const auto group_count = static_cast<int>(groups.size());
  for (Sequence& sequence : sequences) {
    const int count = pages_for(std::ssize(sequence.tokens));
    for (int group = 0; group < group_count; ++group) sequence.working.push_back(pages++);
    for (int cell = 0; cell < count * group_count; ++cell) {
      sequence.group_table.push_back(
          groups[cell % group_count].kind == CacheGroup::Kind::window ? pages++ : -1);
    }
  }
  const int group_pages = std::exchange(pages, 0);
  for (const Sequence& sequence : sequences) pages += pages_for(std::ssize(sequence.tokens));
  std::vector<int32_t> free(pages);
  for (int i = 0; i < pages; ++i) {
    free[i] = group_pages + i;
    if (style.shuffle > 0) std::swap(free[i], free[dice.between(0, i)]);
  }
  const DeviceBuffer memory(device.packs.front(), (group_pages + pages) * model.state.page_bytes());
  device.packs.front()->upload(memory.data(), std::vector(memory.size(), std::byte{0xFF}));

  const Program program = lower(model.graph, model.graph.result(Capability::logits));
  EagerRunner eager(device);
  Plan plan(device, model.graph, Capability::logits, 1024);
  Batch batch(memory.bytes(), model.state.page_bytes());
  RunResult result;
  while (sequences[0].done < std::ssize(tokens)) {
    batch.clear();
    int own_start = 0;
    int own_rows = 0;
    const int rotation = dice.between(0, 2);
    for (size_t i = 0; i < sequences.size(); ++i) {
      Sequence& sequence = sequences[(i + rotation) % sequences.size()];
      const bool own = &sequence == sequences.data();
      const int left = static_cast<int>(sequence.tokens.size()) - sequence.done;
      const int wanted = dice.between(own ? 1 : 0, dice.among(std::array{1, 1, 9, 150}));
      const int rows = style.shuffle > 0 ? std::min(left, wanted) : left;
      if (rows == 0) continue;
      for (; std::ssize(sequence.pages) < pages_for(sequence.done + rows); free.pop_back()) {
        sequence.pages.push_back(free.back());
      }
      if (own) {
        own_start = batch.output_rows();
        own_rows = rows;
      }
      // The last rows act as draft tokens, which are all accepted.
      const int unsure =
          style.shuffle > 0 ? dice.between(0, std::min<int>(rows, TANDEM_LOG_POSITIONS) - 1) : 0;
      batch.add(std::span(sequence.tokens).subspan(sequence.done, rows), sequence.done,
                sequence.pages, own ? rows : dice.between(0, 1),
                {group_count, sequence.group_table.data(), sequence.working.data(),
                 sequence.done + rows - unsure});
      sequence.done += rows;
    }
    const Rows logits = style.replay ? plan.replay(batch) : eager.run(program, batch);
    for (int row = own_start; row < own_start + own_rows; ++row) {
      for (const float logit : logits[row]) result.bits.push_back(std::bit_cast<uint32_t>(logit));
    }
    ++result.steps;
    result.shared_steps += batch.rows() > own_rows ? 1 : 0;
  }
  return result;
}

}  // namespace tandem::testing
