#include "runtime/packs/self_test.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <numeric>

#include "base/error.h"
#include "runtime/exec/eager.h"
#include "runtime/exec/plan.h"
#include "runtime/graph/op_examples.h"
#include "runtime/graph/ops.h"

namespace tandem {
namespace {

constexpr int kPages = OpExample::kPositions / kPagePositions;

// Holds what one op wrote.
struct Result {
  std::optional<tandem_op_kind> kind;  // Empty for a whole replayed step.
  uint32_t type;
  std::vector<std::byte> bytes;
  bool fell_back = false;  // Another pack ran the op.
};

// A pack with numerics of its own is not asked for the rotated formats. A GPU cannot fall back to
// the portable pack, so it is tested only on the ops of dense text models.
enum class Coverage : uint8_t { standard, every_op, dense_text };

Graph record_model(SyntheticWeights& make, StateLayout& state, Coverage coverage) {
  Recorder g;
  OpExample example{g, make, state};
  Value x = g.embed_positions(make.matrix(DType::f16, OpExample::kPositions, OpExample::kWidth));
  for (const OpInfo& op : all_ops()) {
    if (op.example != nullptr && (coverage != Coverage::dense_text || op.cpu_only.empty()))
      x = op.example(example, x);
  }
  if (coverage == Coverage::standard) x = rotated_example(example, affine_example(example, x));
  g.offer(Capability::logits,
          g.linear(g.output_rows(x), example.linear(DType::f16, 40, OpExample::kWidth)));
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

  // The long sequence is at the end of its first span, whose page table repeats one page. The short
  // sequence takes the step past one chunk of rows.
  constexpr int kSpanEnd = TANDEM_SPAN_PAGES * kPagePositions;
  constexpr std::array<int32_t, kPages> kLongTable{0, 0, 0, 0, 0, 0, 0, 0, 1};
  constexpr std::array<int32_t, 2> kShortTable{2, 3};
  // Each sequence has a working page in every cache group, and nothing asks for a snapshot.
  constexpr int kTablePages = 4;
  const auto groups = static_cast<int>(state.groups().size());
  std::vector<int32_t> working(2 * groups);
  std::iota(working.begin(), working.end(), kTablePages);
  const std::vector<int32_t> no_pages(groups * kPages, -1);
  const CacheGroupPages long_groups{groups, no_pages.data(), working.data(), kSpanEnd};
  const CacheGroupPages short_groups{groups, no_pages.data(), working.data() + groups, kSpanEnd};
  const DeviceBuffer pages(packs.front(), (kTablePages + 2 * groups) * state.page_bytes());
  pack.upload(pages.data(), std::vector<std::byte>(pages.size()));
  std::vector<TokenId> tokens(TANDEM_Q8_CHUNK_ROWS);
  for (size_t i = 0; i < tokens.size(); ++i)
    tokens[i] = static_cast<TokenId>(i * 7 % OpExample::kVocabulary);

  std::vector<Result> results;
  Batch batch(pages.bytes(), state.page_bytes());
  const auto run = [&](const Program& program) {
    EagerRunner runner({packs, &pool});
    runner.run(program, batch, [&](const Node& node, auto tensors) {
      const bool fell_back = runner.last_pack() != &pack;
      if (node.outputs[0] == kNoValue) {
        results.push_back({node.kind, 0,
                           pack.download(pages.data(), kTablePages * state.page_bytes()),
                           fell_back});
      }
      for (const ValueId id : node.outputs) {
        if (id == kNoValue) continue;
        const int64_t bytes = program.values[id].bytes(tensors[id].shape[0]);
        results.push_back(
            {node.kind, tensors[id].type, pack.download(tensors[id].data, bytes), fell_back});
      }
    });
    batch.clear();
  };
  batch.add(std::span(tokens).last(1), kSpanEnd, kLongTable, 1, long_groups);
  run(plain);
  batch.add(std::span(tokens).first(5), kSpanEnd - 3, kLongTable, 0, long_groups);
  batch.add(tokens, 0, kShortTable, 2, short_groups);
  // An image of a few rows lies across the short sequence's first two pages.
  std::vector<float> given(2 * OpExample::kWidth);
  for (size_t i = 0; i < given.size(); ++i) given[i] = static_cast<float>(i % 7) / 4 - 1;
  for (int position = 30; position < 34; ++position)
    batch.place(5 + position, {{30, position / 2, position % 2}, {30, 34}, given});
  run(fuse(plain));
  if (coverage != Coverage::dense_text) {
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

const std::vector<Result>& portable_results(Coverage coverage) {
  static std::array<std::once_flag, 3> computed;
  static std::array<std::vector<Result>, 3> results;
  const auto index = static_cast<size_t>(coverage);
  std::call_once(computed.at(index),
                 [&] { results.at(index) = run_model({portable_pack()}, coverage); });
  return results.at(index);
}

}  // namespace

std::set<tandem_op_kind> self_tested_ops() {
  std::set<tandem_op_kind> kinds;
  for (const Result& result : portable_results(Coverage::standard)) kinds.insert(*result.kind);
  return kinds;
}

std::set<tandem_op_kind> self_test(const PackPtr& pack) {
  const bool exact = pack->is_standard();
  const Coverage coverage = exact            ? Coverage::standard
                            : pack->on_cpu() ? Coverage::every_op
                                             : Coverage::dense_text;
  const std::vector<Result>& expected = portable_results(coverage);
  const std::vector<Result> actual =
      run_model(pack->on_cpu() ? PackList{pack, portable_pack()} : PackList{pack}, coverage);
  std::set<tandem_op_kind> lacking;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i].fell_back) lacking.insert(*actual[i].kind);
    if (exact ? expected[i].bytes == actual[i].bytes : close(expected[i], actual[i])) continue;
    const std::optional<tandem_op_kind> kind = expected[i].kind;
    fail("its {} disagrees with the portable pack in the self-test",
         kind ? fmt::format("'{}' op", op_name(*kind)) : "replay of a graph");
  }
  return lacking;
}

}  // namespace tandem
