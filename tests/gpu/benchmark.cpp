// gpu_benchmark PACK_FILE TYPE LAYERS HIDDEN FFN HEADS KV_HEADS VOCABULARY PROMPT STREAMS REPEATS
// [THREADS...]: times the steps of a Llama with made-up weights, up to the logits' arrival on the
// host, and prints their median seconds as JSON. A CPU pack gets a line for each number of threads.
// torch_benchmark.py does the same work.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <thread>

#include "gpu/open_pack.h"
#include "runtime/exec/plan.h"
#include "runtime/graph/layer_state.h"
#include "runtime/graph/recorder.h"
#include "runtime/graph/state_layout.h"
#include "runtime/packs/synthetic_weights.h"

namespace tandem::testing {
namespace {

struct Sizes {
  int layers;
  int hidden;
  int ffn;
  int heads;
  int kv_heads;
  int vocabulary;
  int prompt;
  int streams;
  int repeats;
};

Graph record_llama(const Sizes& sizes, DType type, const Weight& embedding, SyntheticWeights& make,
                   tandem_type kv, StateLayout& state) {
  Recorder g;
  const int head_dim = sizes.hidden / sizes.heads;
  const auto linear = [&](Value x, int rows) {
    return g.linear(x, {&make.matrix(type, rows, g.width(x))});
  };
  const auto norm = [&](Value x) {
    return g.rms_norm(x, {&make.vector(sizes.hidden, 0.5F, 1), 1e-5F});
  };
  Value x = g.embed_tokens(embedding);
  const Value table = g.rope_table(make.vector(head_dim / 2, 0, 1), 1);
  for (int layer = 0; layer < sizes.layers; ++layer) {
    Value h = norm(x);
    Value q = linear(h, sizes.hidden);
    const Value k = linear(h, sizes.kv_heads * head_dim);
    const Value v = linear(h, sizes.kv_heads * head_dim);
    q = g.rope(q, table);
    const KeySource keys =
        g.cache(g.rope(k, table), v, add_kv_layer(state, kv, sizes.kv_heads, head_dim));
    const float scale = 1 / std::sqrt(static_cast<float>(head_dim));
    x = x + linear(g.attention(q, keys, Mask::causal(), scale), sizes.hidden);
    h = norm(x);
    const Value gate = g.activate(linear(h, sizes.ffn), TANDEM_SILU);
    x = x + linear(gate * linear(h, sizes.ffn), sizes.hidden);
  }
  g.offer(Capability::logits, linear(norm(g.output_rows(x)), sizes.vocabulary));
  return std::move(g).finish();
}

double median_seconds(Plan& plan, const Batch& batch, int repeats) {
  // The first step captures its graph.
  if (!std::ranges::all_of(plan.replay(batch)[0], [](float x) { return std::isfinite(x); })) {
    fail("the logits are not finite");
  }
  std::vector<double> seconds(repeats);
  for (double& each : seconds) {
    const auto start = std::chrono::steady_clock::now();
    plan.replay(batch);
    each = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return seconds[repeats / 2];
}

void run_benchmark(const PackPtr& pack, DType type, const Sizes& sizes,
                   const std::vector<int>& thread_counts) {
  ThreadPool loaders(std::ranges::max(thread_counts));
  WeightStore store({pack}, loaders);
  SyntheticWeights make(store, 1);
  const Weight& embedding = make.matrix(type, sizes.vocabulary, sizes.hidden);
  const int64_t unread_bytes = store.bytes();
  StateLayout state;
  const tandem_type kv = pack->is_standard() ? TANDEM_ROTATED_Q8 : TANDEM_F16;
  const Graph graph = record_llama(sizes, type, embedding, make, kv, state);

  const int pages = pages_for(sizes.prompt + 1);
  const int64_t stream_bytes = pages * state.page_bytes();
  const DeviceBuffer memory(pack, stream_bytes * sizes.streams);
  pack->upload(memory.data(), std::vector<std::byte>(stream_bytes));
  std::vector<int32_t> tables(pages * sizes.streams);
  std::iota(tables.begin(), tables.end(), 0);
  const auto table_of = [&](int stream) {
    return std::span(tables).subspan(stream * pages, pages);
  };
  std::vector<TokenId> tokens(sizes.prompt);
  std::iota(tokens.begin(), tokens.end(), 0);

  for (const int threads : thread_counts) {
    ThreadPool pool(threads);
    Plan plan({{pack}, &pool}, graph, Capability::logits, std::max(sizes.prompt, sizes.streams));
    Batch batch(memory.bytes(), state.page_bytes());
    batch.add(tokens, 0, table_of(0), 1);
    const double prefill = median_seconds(plan, batch, sizes.repeats / 8 + 1);
    const std::vector<std::byte> cached = pack->download(memory.data(), stream_bytes);
    for (int stream = 1; stream < sizes.streams; ++stream)
      pack->upload(memory.data() + stream * stream_bytes, cached);

    const auto decode = [&](int streams) {
      batch.clear();
      for (int stream = 0; stream < streams; ++stream) {
        batch.add(std::span(tokens).first(1), sizes.prompt, table_of(stream), 1);
      }
      if (plan.runs_op_by_op(batch)) fail("decoding has no graph");
      return median_seconds(plan, batch, sizes.repeats);
    };
    const double alone = decode(1);
    const double together = decode(sizes.streams);
    // One stream attends to the pages of them all.
    batch.clear();
    batch.add(std::span(tokens).first(1), pages * sizes.streams * kPagePositions - 1, tables, 1);
    const double deep = pack->on_cpu() ? median_seconds(plan, batch, sizes.repeats) : 0;
    const auto bytes = static_cast<double>(store.bytes() - unread_bytes + stream_bytes);
    std::printf(R"({"threads": %d, "prefill": %g, "decode": %g, "streams": %g, )"
                R"("deep": %g, "decode_bytes": %.0f})"
                "\n",
                threads, prefill, alone, together, deep, bytes);
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace tandem::testing

int main(int argc, char** argv) try {
  using namespace tandem;
  if (argc < 12) fail("it takes a pack, a type, nine sizes and any numbers of threads");
  const auto* type = std::ranges::find(kAllDTypes, std::string_view(argv[2]), dtype_name);
  if (type == std::end(kAllDTypes)) fail("there is no type '{}'", argv[2]);
  const auto at = [&](int index) { return std::stoi(argv[3 + index]); };
  std::vector<int> threads;
  for (int i = 12; i < argc; ++i) threads.push_back(std::stoi(argv[i]));
  if (threads.empty()) threads = {std::clamp<int>(std::thread::hardware_concurrency(), 1, 16)};
  testing::run_benchmark(testing::open_pack(argv[1]), *type,
                         {at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8)}, threads);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
