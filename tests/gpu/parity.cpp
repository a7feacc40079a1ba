// gpu_parity PACK_FILE GROUP...: checks a CUDA pack against the portable one, and prints a line for
// each check with the largest distance that it found.

#include <cstdio>
#include <cstring>
#include <future>
#include <stop_token>

#include "gpu/comparison.h"
#include "gpu/distance.h"
#include "gpu/open_pack.h"
#include "runtime/graph/layer_state.h"
#include "support/random_model.h"

namespace tandem::testing {
namespace {

constexpr double kSummedOtherwise = 2e-5;  // The same terms, in another order.
constexpr double kTipped = 2e-2;           // A last bit has tipped a value into another code.
constexpr double kNarrowed = 1e-2;         // Products of bf16 values.

int few_rows_of(DType type) { return is_quantized(type) ? 32 : 8; }

// One row, a part of a pass, two passes, and then cuBLAS with a graph and without.
const Steps kEveryWay{{1}, {2, 1}, {6, 7}, {20, 1, 14}, {66}};

class Checks {
 public:
  explicit Checks(PackPtr pack) : pack(std::move(pack)) {}

  void expect(const std::string& name, const std::function<double()>& measure) {
    ++count;
    try {
      std::printf("ok      %s (%.1e)\n", name.c_str(), measure());
    } catch (const Error& error) {
      std::printf("FAILED  %s: %s\n", name.c_str(), error.what());
      ++failures;
    }
    std::fflush(stdout);
  }
  void compare(Case which, DType weights) {
    which.few_rows = few_rows_of(weights);
    compare(which);
  }
  void compare(const Case& which) {
    expect(which.name, [&] { return compare_with_portable(which, pack); });
  }

  PackPtr pack;
  int count = 0;
  int failures = 0;
};

void check_weights(Checks& checks) {
  for (const DType type : kAllDTypes) {
    // Some lanes read ahead and some have too few pieces for it. A float row has padding.
    const int columns = is_quantized(type) ? 3584 : 901;
    const std::string name(dtype_name(type));
    checks.compare({"embed " + name,
                    [=](Workbench& w) {
                      return w.g.embed_tokens(w.make.matrix(type, kRandomVocabulary, columns));
                    },
                    {{3}},
                    1e-6});
    checks.compare({"linear " + name,
                    [=](Workbench& w) {
                      const Value x = w.input(columns);
                      return w.g.linear(x, w.linear(type, 45, columns, /*with_bias=*/false));
                    },
                    {{1}, {3, 2}, {6, 5}, {33}},
                    kSummedOtherwise,
                    type == DType::f32 ? kSummedOtherwise : kNarrowed},
                   type);
  }
  checks.compare({"more channels than are unpacked at once",
                  [](Workbench& w) {
                    const Value x = w.input(32);
                    return w.g.linear(x, w.linear(DType::q4_0, 4200, 32, /*with_bias=*/false));
                  },
                  {{33}},
                  kNarrowed});
}

void check_fusions(Checks& checks) {
  for (const auto& types : {std::array{DType::q8_0, DType::q8_0, DType::q8_0},
                            std::array{DType::q4_k, DType::q6_k, DType::q6_k},
                            std::array{DType::bf16, DType::f32, DType::f16}}) {
    const std::string of = fmt::format(" of {} and {}", dtype_name(types[0]), dtype_name(types[1]));
    checks.compare({"three outputs" + of,
                    [=](Workbench& w) {
                      const Value x = w.input(256);
                      const Value q = w.g.linear(x, w.linear(types[0], 70, 256));
                      const Value k = w.g.linear(x, w.linear(types[1], 20, 256));
                      const Value v = w.g.linear(x, w.linear(types[2], 32, 256, false));
                      return w.g.concatenate(w.g.concatenate(q, k), v);
                    },
                    kEveryWay, kSummedOtherwise, kNarrowed},
                   types[0]);
    checks.compare({"a gated MLP with its norm and residual" + of,
                    [=](Workbench& w) {
                      const Value x = w.input(256);
                      const Value h = w.g.rms_norm(x, w.norm(256));
                      const Value gate =
                          w.g.activate(w.g.linear(h, w.linear(types[0], 256, 256)), TANDEM_SILU);
                      const Value gated = gate * w.g.linear(h, w.linear(types[1], 256, 256));
                      return x + w.g.linear(gated, w.linear(types[2], 256, 256));
                    },
                    kEveryWay, is_quantized(types[0]) ? kTipped : kSummedOtherwise, 3 * kNarrowed},
                   types[0]);
  }
  checks.compare({"an activation, rounded for the next layer",
                  [](Workbench& w) {
                    const Value x = w.input(64);
                    const Value up = w.g.linear(x, w.linear(DType::q8_0, 96, 64));
                    const Value h = w.g.activate(up, TANDEM_GELU_TANH);
                    return w.g.linear(h, w.linear(DType::q5_1, 40, 96));
                  },
                  kEveryWay, kTipped, 3 * kNarrowed});
}

void check_rows(Checks& checks) {
  const auto compare = [&](const std::string& name, int width, const auto& op) {
    checks.compare({fmt::format("{}, {} wide", name, width),
                    [=](Workbench& w) { return op(w, w.input(width)); },
                    {{1}, {2, 1}},
                    kSummedOtherwise});
  };
  for (const int width : {60, 1300}) {
    compare("add", width, [=](Workbench& w, Value x) { return x + w.input(width); });
    compare("multiply", width, [=](Workbench& w, Value x) { return x * w.input(width); });
    compare("multiply by a column", width, [](Workbench& w, Value x) { return x * w.input(1); });
    compare("cap", width, [](Workbench& w, Value x) { return w.g.cap(x, 0.7F); });
    compare("slice", width, [](Workbench& w, Value x) { return w.g.slice(x, 7, 41); });
    compare("RMS norm", width,
            [=](Workbench& w, Value x) { return w.g.rms_norm(x, w.norm(width)); });
    compare("layer norm", width,
            [=](Workbench& w, Value x) { return w.g.layer_norm(x, w.norm(width, true)); });
    compare("norm by heads", width,
            [](Workbench& w, Value x) { return w.g.rms_norm(x, w.norm(20)); });
    compare("positions", width, [=](Workbench& w, Value x) {
      return x + w.g.embed_positions(w.make.matrix(DType::f16, 3, width));
    });
  }
  for (int activation = TANDEM_SILU; activation <= TANDEM_SIGMOID; ++activation) {
    compare(fmt::format("activation {}", activation), 60, [=](Workbench& w, Value x) {
      return w.g.activate(w.g.scale(x, 3), static_cast<tandem_activation>(activation));
    });
  }
  checks.compare({.name = "RoPE on a part of each head, far into a text",
                  .record =
                      [](Workbench& w) {
                        const Value x = w.input(60);
                        return w.g.rope(x, w.g.rope_table(w.make.vector(6, 0, 1), 1.2F), 20);
                      },
                  .steps = {{3, 1}},
                  .tolerance = kSummedOtherwise,
                  .first_position = 120'000});
}

struct AttentionShape {
  int head_dim = 32;
  int kv_heads = 1;
  int group = 2;
  tandem_type type = TANDEM_F16;
  Mask mask = Mask::causal();
  bool in_groups = false;
  bool placed = false;  // With a norm and RoPE on queries and keys, and with sinks.
};

Value record_attention(Workbench& w, const AttentionShape& shape) {
  const int heads = shape.kv_heads * shape.group;
  Value q = w.input(heads * shape.head_dim);
  Value k = w.input(shape.kv_heads * shape.head_dim);
  const Value v = w.input(shape.kv_heads * shape.head_dim);
  if (shape.placed) {
    const Value table = w.g.rope_table(w.make.vector(shape.head_dim / 4, 0, 1), 1.1F);
    q = w.g.rope(w.g.rms_norm(q, w.norm(shape.head_dim)), table, shape.head_dim);
    k = w.g.rope(w.g.rms_norm(k, w.norm(shape.head_dim)), table, shape.head_dim);
  }
  // Another layer comes first, so that this one lies at an offset, or in the second lane.
  add_kv_layer(w.state, TANDEM_Q8, 1, 8);
  if (shape.in_groups) add_kv_layer(w.state, shape.type, 1, 8, 1);
  const tandem_kv_layer& layer =
      shape.in_groups
          ? add_kv_layer(w.state, shape.type, shape.kv_heads, shape.head_dim, shape.mask.window)
          : add_kv_layer(w.state, shape.type, shape.kv_heads, shape.head_dim);
  return w.g.attention(q, w.g.cache(k, v, layer), shape.mask,
                       2 / std::sqrt(static_cast<float>(shape.head_dim)),
                       shape.placed ? &w.make.vector(heads, -2, 4) : nullptr);
}

void compare_attention(Checks& checks, const std::string& name, const AttentionShape& shape,
                       const Steps& steps) {
  const bool may_tip = shape.placed && shape.type != TANDEM_F32;
  checks.compare({.name = "attention " + name,
                  .record = [=](Workbench& w) { return record_attention(w, shape); },
                  .steps = steps,
                  .tolerance = may_tip ? kTipped : kSummedOtherwise,
                  .has_same_pages = !shape.placed,
                  .first_position = shape.mask.skips_first ? 1 : 0});
}

void check_attention(Checks& checks) {
  const Steps usual{{70, 1}, {1}, {1, 3, 1}, {20, 17, 1}, {9, 1, 2}};
  for (const tandem_type type : {TANDEM_F32, TANDEM_F16, TANDEM_Q8}) {
    const std::string in = fmt::format(" in cache type {}", static_cast<int>(type));
    compare_attention(checks, "with heads of 10" + in, {10, 2, 7, type}, usual);
    compare_attention(checks, "with heads of 128" + in, {128, 1, 1, type}, usual);
    compare_attention(checks, "with heads of 160" + in, {160, 1, 3, type}, usual);
    compare_attention(checks, "with norms, RoPE and sinks" + in,
                      {.head_dim = 48, .kv_heads = 2, .type = type, .placed = true}, usual);
  }
  compare_attention(checks, "with heads of 512", {.head_dim = 512}, {{35}, {1, 1}});
  compare_attention(checks, "of many streams", {.group = 3}, Steps(2, std::vector(35, 1)));
  const Steps past_every_split{{512}, {512}, {70}, {1}, {2, 1}};
  compare_attention(checks, "past a page for each split", {.group = 1}, past_every_split);
  compare_attention(checks, "in a window that wraps round the splits",
                    {.group = 1, .mask = Mask::last(100), .in_groups = true}, past_every_split);
  for (const Mask& mask : {Mask::last(1), Mask::last(37), Mask{TANDEM_MASK_CAUSAL, 0, true},
                           Mask{TANDEM_MASK_BLOCK, 0}, Mask{TANDEM_MASK_BLOCK, 3},
                           Mask{TANDEM_MASK_CAUSAL_BLOCK, 40}}) {
    compare_attention(
        checks,
        fmt::format("under mask {} with window {}", static_cast<int>(mask.kind), mask.window),
        {.mask = mask}, usual);
  }
  checks.compare({"attention, rounded for the next layer",
                  [](Workbench& w) {
                    const Value attended = record_attention(w, {.head_dim = 64});
                    return w.g.linear(attended, w.linear(DType::q8_0, 40, 128));
                  },
                  usual, kTipped, 3 * kNarrowed});
}

void check_models(Checks& checks) {
  ThreadPool pool(2);
  for (uint64_t seed = 1; seed <= 4; ++seed) {
    checks.expect(fmt::format("made-up model {}, in shuffled batches", seed), [&] {
      Dice dice(seed);
      const std::vector<TokenId> tokens = random_tokens(dice, 70);
      const auto logits_of = [&](const PackPtr& pack, RunStyle style) {
        const Device device{{pack}, &pool};
        const RandomModel model(seed, device, RandomModel::Layers::dense);
        const std::vector<uint32_t> bits = run_tokens(model, device, tokens, style).bits;
        std::vector<float> logits(bits.size());
        std::memcpy(logits.data(), bits.data(), bits.size() * sizeof(float));
        return logits;
      };
      const uint64_t ops_before = checks.pack->ops_run();
      const double error =
          distance(logits_of(portable_pack(), {}), logits_of(checks.pack, {true, seed}));
      if (checks.pack->ops_run() == ops_before) fail("the pack did not run");
      if (error > 10 * kNarrowed) fail("its logits are out by {}", error);
      return error;
    });
  }
}

// In steps of few rows, a row's bits do not depend on its batch, on fusion or on graphs.
void check_batching(Checks& checks) {
  for (const DType type : {DType::q4_k, DType::bf16}) {
    const auto record = [=](Workbench& w) {
      const Value attended = record_attention(w, {.head_dim = 64, .group = 4, .placed = true});
      const Value h = w.g.rms_norm(attended, w.norm(256));
      const Value gate = w.g.activate(w.g.linear(h, w.linear(type, 32, 256)), TANDEM_SILU);
      return gate * w.g.linear(h, w.linear(type, 32, 256));
    };
    checks.expect(fmt::format("the same bits alone and in company, in {}", dtype_name(type)), [&] {
      const Outcome alone = run_case({"", record, Steps(40, {1}), 0}, checks.pack, Way::plain);
      const Steps steps = is_quantized(type) ? Steps{{1}, {20, 12}, {14, 3, 2}, {5, 1}}
                                             : Steps{{1}, {7, 1}, {8}, {8}, {6, 2}, {5, 1, 2}, {5}};
      const Outcome together = run_case({"", record, steps, 0}, checks.pack, Way::planned);
      if (together.graph_launches != std::ssize(steps))
        fail("{} graphs ran", together.graph_launches);
      for (const auto& [place, row] : alone.rows) {
        if (row.values != together.rows.at(place).values) fail("position {} differs", place.second);
      }
      return 0.0;
    });
  }
}

// The calls that no kernel needs. Those that fail on purpose would be findings to a sanitizer.
void check_runtime(Checks& checks) {
  const Pack& pack = *checks.pack;
  const Case step{"",
                  [](Workbench& w) { return record_attention(w, {}); },
                  {{1}, {2}, {3}, {5}, {9}},
                  kSummedOtherwise};
  checks.expect("steps in a profiler's window and range", [&] {
    pack.call("start its profiler", pack.api().profiler_start);
    const uint64_t range = pack.api().range_begin("a check");
    const double error = compare_with_portable(step, checks.pack);
    pack.api().range_end(range);
    pack.call("stop its profiler", pack.api().profiler_stop);
    return error;
  });
  checks.expect("steps after running out of memory", [&] {
    std::string message;
    try {
      const DeviceBuffer twice(checks.pack, 2 * pack.describe_device()->total_bytes);
    } catch (const Error& error) {
      message = error.what();
    }
    if (message.find("out of memory") == std::string::npos || pack.is_lost())
      fail("it said '{}'", message);
    return compare_with_portable(step, checks.pack);
  });
  checks.expect("captures while another thread allocates and copies", [&] {
    std::stop_source done;
    std::future<void> copying = std::async(std::launch::async, [&] {
      do {
        const DeviceBuffer buffer(checks.pack, 64);
        const std::vector bytes(64, std::byte{7});
        pack.upload(buffer.data(), bytes);
        if (pack.download(buffer.data(), 64) != bytes) fail("a copy came back changed");
      } while (!done.stop_requested());
    });
    std::future<double> stepping =
        std::async(std::launch::async, compare_with_portable, step, checks.pack);
    stepping.wait();
    done.request_stop();
    copying.get();
    return stepping.get();
  });
}

// The sizes of an 8B model, for which the emulation takes minutes.
void check_large(Checks& checks) {
  for (const DType type : {DType::bf16, DType::q8_0, DType::q4_k}) {
    checks.compare({fmt::format("4096 by 14336 in {}", dtype_name(type)),
                    [=](Workbench& w) {
                      const Value x = w.input(14336);
                      return w.g.linear(x, w.linear(type, 4096, 14336));
                    },
                    {{1}, {2, 1}, {33}},
                    kSummedOtherwise,
                    kNarrowed});
  }
  compare_attention(checks, "with 32 heads of 128",
                    {.head_dim = 128, .kv_heads = 8, .group = 4, .placed = true},
                    {{512}, {500, 9}, {90, 1}, {1}, {1, 1, 1}, std::vector(48, 1)});
  constexpr int64_t kPast32Bits = int64_t{9} << 29;
  if (checks.pack->describe_device()->free_bytes < kPast32Bits + (1 << 30)) {
    std::puts("skipped pages past 4 GiB: the device has too little memory");
    return;
  }
  checks.compare({.name = "pages past 4 GiB",
                  .record = [](Workbench& w) { return record_attention(w, {}); },
                  .steps = {{40}, {1, 1}},
                  .tolerance = kSummedOtherwise,
                  .has_same_pages = true,
                  .skipped_bytes = kPast32Bits});
}

const std::map<std::string, void (*)(Checks&)> kGroups{
    {"weights", check_weights},     {"fusions", check_fusions}, {"rows", check_rows},
    {"attention", check_attention}, {"models", check_models},   {"batching", check_batching},
    {"runtime", check_runtime},     {"large", check_large}};

}  // namespace
}  // namespace tandem::testing

int main(int argc, char** argv) try {
  using namespace tandem::testing;
  if (argc < 3) tandem::fail("usage: gpu_parity PACK_FILE GROUP...");
  std::puts("opening the pack");
  std::fflush(stdout);
  Checks checks(open_pack(argv[1]));
  std::printf("device: %s\n", checks.pack->describe_device().value().name);
  for (int i = 2; i < argc; ++i) {
    if (!kGroups.contains(argv[i])) tandem::fail("there is no group '{}'", argv[i]);
    kGroups.at(argv[i])(checks);
  }
  std::printf("%d of %d checks passed\n", checks.count - checks.failures, checks.count);
  return checks.failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
