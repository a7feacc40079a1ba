#include "runtime/packs/self_test.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "runtime/exec/eager.h"
#include "runtime/exec/plan.h"
#include "runtime/graph/recorder.h"
#include "runtime/graph/state_layout.h"
#include "runtime/packs/synthetic_weights.h"

namespace tandem {
namespace {

constexpr int kWidth = 256;  // One block of every type.
constexpr int kHeadDim = 32;
constexpr int kVocabulary = kHeadDim;  // So that one matrix serves both embed and linear.
constexpr int kPages = TANDEM_SPAN_PAGES + 1;

// What one op wrote.
struct Result {
  std::optional<tandem_op_kind> kind;  // Empty for a whole replayed step.
  uint32_t type;
  std::vector<std::byte> bytes;
};

// Every op on images, and every activation that text leaves out.
Value record_image(Recorder& g, SyntheticWeights& make) {
  constexpr Extent kExtent{3, 3};
  const auto layer = [&](DType type, int taps) {
    return Linear{&make.matrix(type, kHeadDim, taps * kHeadDim), &make.vector(kHeadDim, -1, 1)};
  };
  Value x = g.embed_positions(make.matrix(DType::f16, kPages * kPagePositions, kHeadDim), kExtent);
  x = g.group_norm(x, {&make.vector(kHeadDim, 0.5F, 1.5F), 1e-5F, &make.vector(kHeadDim, -1, 1)},
                   4);
  x = g.activate(x, TANDEM_GELU_QUICK);
  const Value small = g.convolve(x, layer(DType::f16, 9), Stride::halving(kExtent));
  const Value keys = g.activate(g.linear(small, layer(DType::bf16, 1)), TANDEM_RELU);
  x = g.attention(x, keys, small, 2, Mask::none());
  return g.activate(g.linear(x, layer(DType::f32, 1)), TANDEM_GELU_ERF) + x;
}

// Every op that only sparse and recurrent models have.
Value record_mixture(Recorder& g, Value x, SyntheticWeights& make, StateLayout& state) {
  constexpr int kExperts = 3;
  const auto stack = [&] { return Linear{&make.stack(DType::q4_0, kExperts, kHeadDim, kHeadDim)}; };
  const Value routes = g.route(g.slice(x, 5, kExperts), 2, false, &make.vector(kExperts, 1, 2));
  x = g.cap(g.experts(x, routes, {stack(), stack(), stack(), TANDEM_SILU, 2}), 3);
  const DeltaShape shape{1, 1, 8, 16};
  const Value one = g.activate(g.slice(x, 0, 1), TANDEM_SIGMOID);
  const DeltaWeights weights{&make.vector(TANDEM_DELTA_TAPS * kHeadDim, -1, 1),
                             &make.vector(1, -1, 0),
                             &make.vector(1, -1, 1),
                             {&make.vector(shape.value_dim, 0.5F, 1.5F), 1e-5F}};
  return g.delta_rule({x * one, one, one, g.slice(x, 1, shape.value_dim)}, weights,
                      state.add_delta(shape));
}

// A GPU's ops cannot fall to the portable pack, so it is asked only for those of dense text models.
enum class Coverage : uint8_t { every_op, dense_text };

Graph record_model(SyntheticWeights& make, StateLayout& state, Coverage coverage) {
  Recorder g;
  const auto linear = [&](DType type, int rows, int columns) {
    return Linear{&make.matrix(type, rows, columns), &make.vector(rows, -1, 1)};
  };
  const auto norm = [&](int size) { return Norm{&make.vector(size, 0.5F, 1.5F), 1e-5F}; };

  const Value wide =
      g.rms_norm(g.embed_tokens(make.matrix(DType::q8_0, kVocabulary, kWidth)), norm(kWidth));
  Value x = g.embed_positions(make.matrix(DType::f16, kPages * kPagePositions, kHeadDim));
  for (const DType type : kAllDTypes) {
    const bool long_blocks = block_values(type) == kWidth;
    const Linear layer = linear(type, kVocabulary, long_blocks ? kWidth : kHeadDim);
    const Value input = long_blocks ? wide : g.rms_norm(x, norm(kHeadDim));
    x = x + g.linear(input + g.embed_tokens(*layer.weight), layer);
  }

  const Value table = g.rope_table(make.vector(kHeadDim / 2, 0, 1), 1);
  for (const tandem_type kv_type : {TANDEM_F32, TANDEM_F16, TANDEM_Q8}) {
    const tandem_kv_layer& cache = state.add_paged_kv(kv_type, 1, kHeadDim);
    const Value h = g.layer_norm(x, {norm(kHeadDim).gain, 1e-5F, &make.vector(kHeadDim, -1, 1)});
    const Value q = g.linear(h, linear(DType::q8_0, 2 * kHeadDim, kHeadDim));
    const Value k = g.linear(h, linear(DType::q8_0, kHeadDim, kHeadDim));
    const Value v = g.linear(h, linear(DType::q4_0, kHeadDim, kHeadDim));
    const Mask mask = kv_type == TANDEM_F16 ? Mask::causal() : Mask::last(12);
    const Value attended = g.attention(g.rope(g.rms_norm(q, norm(kHeadDim)), table),
                                       g.cache(g.rope(k, table), v, cache), mask, 0.2F,
                                       kv_type == TANDEM_F32 ? &make.vector(2, -1, 1) : nullptr);
    const tandem_activation activation = kv_type == TANDEM_F16 ? TANDEM_SILU : TANDEM_GELU_TANH;
    x = g.activate(g.linear(attended, linear(DType::q8_0, kHeadDim, 2 * kHeadDim)), activation) *
        g.linear(attended, linear(DType::q8_0, kHeadDim, 2 * kHeadDim));
  }
  if (coverage == Coverage::every_op) {
    g.offer(Capability::hidden_states, record_image(g, make));
    x = g.concatenate(x, record_mixture(g, x, make, state));
  }
  x = g.output_rows(x);
  g.offer(Capability::logits, g.linear(x, linear(DType::f16, 40, static_cast<int>(g.width(x)))));
  state.place_groups();
  return std::move(g).finish();
}

// Runs a decode step with the model's plain ops, a prefill step with its fused ones, and then
// an image, or else a padded step that a GPU replays as a graph.
std::vector<Result> run_model(const PackList& packs, Coverage coverage) {
  const Pack& pack = *packs.front();
  ThreadPool pool(2);
  WeightStore store(packs, pool);
  SyntheticWeights make(store, 1);
  StateLayout state;
  const Graph graph = record_model(make, state, coverage);
  const Program plain = lower(graph, graph.result(Capability::logits));

  // The long sequence is at the end of its first span, whose pages are all one page. The short one
  // takes the step past one chunk of rows.
  constexpr int kSpanEnd = TANDEM_SPAN_PAGES * kPagePositions;
  constexpr std::array<int32_t, kPages> kLongTable{0, 0, 0, 0, 0, 0, 0, 0, 1};
  constexpr std::array<int32_t, 2> kShortTable{2, 3};
  // The lanes are a state and a log, and nothing asks for a snapshot.
  constexpr std::array<int32_t, 4> kWorking{4, 5, 6, 7};
  const std::vector<int32_t> no_pages(2 * kPages, -1);
  const CacheGroupPages long_groups{2, no_pages.data(), kWorking.data(), kSpanEnd};
  const CacheGroupPages short_groups{2, no_pages.data(), &kWorking[2], kSpanEnd};
  const DeviceBuffer pages(packs.front(), 8 * state.page_bytes());
  pack.upload(pages.data(), std::vector<std::byte>(pages.size()));
  std::vector<TokenId> tokens(TANDEM_Q8_CHUNK_ROWS);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<TokenId>(i * 7 % kVocabulary);

  std::vector<Result> results;
  Batch batch(pages.bytes(), state.page_bytes());
  const auto run = [&](const Program& program) {
    EagerRunner({packs, &pool}).run(program, batch, [&](const Node& node, auto tensors) {
      if (node.kind == TANDEM_OP_KV_WRITE) {
        results.push_back({node.kind, 0, pack.download(pages.data(), pages.size())});
      }
      for (const ValueId id : node.outputs) {
        if (id == kNoValue) continue;
        const int64_t bytes = program.values[id].bytes(tensors[id].shape[0]);
        results.push_back({node.kind, tensors[id].type, pack.download(tensors[id].data, bytes)});
      }
    });
    batch.clear();
  };
  batch.add(std::span(tokens).last(1), kSpanEnd, kLongTable, 1, long_groups);
  run(plain);
  batch.add(std::span(tokens).first(5), kSpanEnd - 3, kLongTable, 0, long_groups);
  batch.add(tokens, 0, kShortTable, 2, short_groups);
  run(fuse(plain));
  if (coverage == Coverage::every_op) {
    batch.add(tokens, 0, kShortTable, 0, short_groups);
    run(fuse(lower(graph, graph.result(Capability::hidden_states))));
    return results;
  }
  batch.add(std::span(tokens).last(3), 40, kShortTable, 3, short_groups);
  Plan plan({packs, &pool}, graph, Capability::logits, 4);
  const Rows logits = plan.replay(batch);
  const auto bytes = std::as_bytes(std::span(logits.data, logits.count * logits.stride));
  results.push_back({std::nullopt, TANDEM_F32, {bytes.begin(), bytes.end()}});
  return results;
}

// Quantised tensors and pages are judged by the float results that are computed from them.
bool close(const Result& expected, const Result& actual) {
  if (expected.type != TANDEM_F32) return true;
  double error = 0;
  double size = 0;
  for (size_t at = 0; at < expected.bytes.size(); at += sizeof(float)) {
    float want = 0;
    float got = 0;
    std::memcpy(&want, &expected.bytes[at], sizeof want);
    std::memcpy(&got, &actual.bytes[at], sizeof got);
    error += double{want - got} * (want - got);
    size += double{want} * want;
  }
  // A last-bit difference can tip a value into the next of 255 levels, and later ops carry it on.
  constexpr double kTolerance = 0.05;
  return error <= kTolerance * kTolerance * size;
}

template <Coverage kCoverage>
const std::vector<Result>& portable_results() {
  static const std::vector<Result> results = run_model({portable_pack()}, kCoverage);
  return results;
}

}  // namespace

void self_test(const PackPtr& pack) {
  const std::vector<Result>& expected = pack->on_cpu() ? portable_results<Coverage::every_op>()
                                                       : portable_results<Coverage::dense_text>();
  const std::vector<Result> actual = pack->on_cpu()
                                         ? run_model({pack, portable_pack()}, Coverage::every_op)
                                         : run_model({pack}, Coverage::dense_text);
  const bool exact = std::string_view(pack->api().numerics) == TANDEM_CPU_NUMERICS;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (exact ? expected[i].bytes == actual[i].bytes : close(expected[i], actual[i])) continue;
    const std::optional<tandem_op_kind> kind = expected[i].kind;
    fail("its {} disagrees with the portable pack in the self-test",
         kind ? fmt::format("'{}' op", op_name(*kind)) : "replay of a graph");
  }
}

}  // namespace tandem
