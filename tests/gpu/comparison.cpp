#include "gpu/comparison.h"

#include <cmath>
#include <numeric>
#include <thread>

#include "base/error.h"
#include "gpu/distance.h"
#include "support/random_model.h"

namespace tandem::testing {
namespace {

constexpr int kPlanRows = 512;

struct Pages {
  std::vector<int32_t> own;
  std::vector<int32_t> groups;
};

// The sequences' pages are interleaved, and in descending order.
std::vector<Pages> deal_pages(const Case& which, int groups, int first, int& count) {
  std::vector<int> ends;
  for (const std::vector<int>& step : which.steps) {
    ends.resize(std::max(ends.size(), step.size()), which.first_position);
    for (size_t sequence = 0; sequence < step.size(); ++sequence) ends[sequence] += step[sequence];
  }
  count = 0;
  for (const int end : ends) count += pages_for(end) * (1 + groups);
  std::vector<Pages> pages(ends.size());
  for (int index = 0, left = first + count; left > first; ++index) {
    for (size_t sequence = 0; sequence < ends.size(); ++sequence) {
      if (index >= pages_for(ends[sequence])) continue;
      pages[sequence].own.push_back(--left);
      for (int group = 0; group < groups; ++group) pages[sequence].groups.push_back(--left);
    }
  }
  return pages;
}

std::vector<TokenId> tokens_of(size_t sequence, int first, int count) {
  std::vector<TokenId> tokens(count);
  for (int i = 0; i < count; ++i) {
    tokens[i] = static_cast<TokenId>(mix(sequence << 20 | (first + i)) % kRandomVocabulary);
  }
  return tokens;
}

}  // namespace

Value Workbench::input(int width) {
  // The factor brings the values to about 1.
  return g.scale(g.embed_tokens(make.matrix(DType::f32, kRandomVocabulary, width)),
                 std::sqrt(static_cast<float>(width)));
}

Linear Workbench::linear(DType type, int rows, int columns, bool with_bias) {
  const Weight& weight = make.matrix(type, rows, columns);
  return {&weight, with_bias ? &make.vector(rows, -1, 1) : nullptr};
}

Norm Workbench::norm(int width, bool with_bias) {
  const Vector& gain = make.vector(width, 0.5F, 1.5F);
  return {&gain, 1e-2F, with_bias ? &make.vector(width, -1, 1) : nullptr};
}

Outcome run_case(const Case& which, const PackPtr& pack, Way way) {
  static ThreadPool pool(std::clamp<int>(std::thread::hardware_concurrency(), 2, 8));
  const Device device{{pack}, &pool};
  WeightStore store(device.packs, pool);
  SyntheticWeights make(store, 3);
  StateLayout state;
  Recorder g;
  Workbench bench{g, make, state};
  g.offer(Capability::logits, g.output_rows(which.record(bench)));
  state.place_groups();
  const Graph graph = std::move(g).finish();

  const auto groups = static_cast<int>(state.groups().size());
  int page_count = 0;
  const auto skipped =
      static_cast<int>(which.skipped_bytes / std::max<int64_t>(state.page_bytes(), 1));
  const std::vector<Pages> pages = deal_pages(which, groups, skipped, page_count);
  const DeviceBuffer memory(pack, (skipped + page_count) * state.page_bytes());
  const std::span<std::byte> used = memory.bytes().last(page_count * state.page_bytes());
  pack->upload(used.data(), std::vector(used.size(), std::byte{0xFF}));

  EagerRunner eager(device);
  std::optional<Plan> plan;
  if (way == Way::planned) plan.emplace(device, graph, Capability::logits, kPlanRows);
  Outcome outcome;
  std::vector<int> positions(pages.size(), which.first_position);
  for (const std::vector<int>& step : which.steps) {
    Batch batch(memory.bytes(), state.page_bytes());
    std::vector<std::pair<int, int>> places;
    for (size_t sequence = 0; sequence < step.size(); ++sequence) {
      const int rows = step[sequence];
      if (rows == 0) continue;
      // As in prefill, a long run wants only its last results.
      const int outputs = rows > 64 ? 3 : rows;
      const int first = std::exchange(positions[sequence], positions[sequence] + rows);
      batch.add(tokens_of(sequence, first, rows), first, pages[sequence].own, outputs,
                {groups, pages[sequence].groups.data(), nullptr, 0});
      for (int row = rows - outputs; row < rows; ++row) places.emplace_back(sequence, first + row);
    }
    outcome.graph_launches += plan && !pack->on_cpu() && !plan->runs_op_by_op(batch) ? 1 : 0;
    const Rows results = plan ? plan->replay(batch)
                              : eager.run(lower(graph, graph.result(Capability::logits)), batch);
    for (int row = 0; row < results.count; ++row) {
      const float* start = results[row].data();
      outcome.rows[places.at(row)] = {{start, start + results.stride}, batch.rows()};
    }
  }
  outcome.pages = pack->download(used.data(), std::ssize(used));
  return outcome;
}

double compare_with_portable(const Case& which, const PackPtr& pack) {
  const Outcome expected = run_case(which, portable_pack(), Way::plain);
  double largest = 0;
  for (const Way way : {Way::plain, Way::planned}) {
    const char* label = way == Way::plain ? "op by op" : "planned";
    const uint64_t ops_before = pack->ops_run();
    const Outcome actual = run_case(which, pack, way);
    if (expected.rows.empty() || pack->ops_run() == ops_before ||
        (way == Way::planned && actual.graph_launches == 0)) {
      fail("{}: the pack, or its graphs, did not run", label);
    }
    for (const auto& [place, row] : expected.rows) {
      const double error = distance(row.values, actual.rows.at(place).values);
      if (error >
          (row.step_rows > which.few_rows ? which.tolerance_of_many_rows : which.tolerance)) {
        fail("{}: position {} of sequence {}, in a step of {} rows, is out by {}", label,
             place.second, place.first, row.step_rows, error);
      }
      largest = std::max(largest, error);
    }
    if (which.has_same_pages && (expected.pages.empty() || expected.pages != actual.pages)) {
      fail("{}: the pages differ", label);
    }
  }
  return largest;
}

}  // namespace tandem::testing
