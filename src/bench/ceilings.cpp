#include "bench/ceilings.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>

#include "base/machine.h"

namespace tandem::bench {
namespace {

constexpr int kTries = 12;
constexpr int64_t kLine = 64;
constexpr int64_t kLoops = 4'000'000;
constexpr int kChains = 12;

// The arithmetic loops are written in assembly, which no compiler can simplify, and which needs no
// flags that would leak into the rest of the program. Each loop has kChains independent sums.
struct Arithmetic {
  std::string_view pack;
  int vector_bytes;
  void (*int8)();
  void (*floats)();
  int int8_products = vector_bytes;  // Of one instruction.
};

#if defined(__x86_64__)
#define TANDEM_CHAINS(body)                                                                       \
  [] {                                                                                            \
    int64_t left = kLoops;                                                                        \
    asm volatile("vzeroall; 1: .irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" body                           \
                 "\n.endr; dec %0; jnz 1b; vzeroupper"                                            \
                 : "+r"(left)::"cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6",      \
                   "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"); \
  }
// Each tile has 16 rows of 64 bytes. Six of them hold sums, so the loop passes over them twice.
void multiply_tiles() {
  std::array<uint8_t, 64> config{1};
  for (int tile = 0; tile < 8; ++tile) {
    config[16 + 2 * tile] = 64;
    config[48 + tile] = 16;
  }
  int64_t left = kLoops;
  asm volatile(
      "ldtilecfg %1; 1: .irp n,0,1,2,3,4,5,0,1,2,3,4,5\n tdpbssd %%tmm7, %%tmm6, %%tmm\\n\n"
      ".endr; dec %0; jnz 1b; tilerelease"
      : "+r"(left)
      : "m"(config)
      : "cc");
}

constexpr std::array kArithmetic{
    Arithmetic{"amx", 64, multiply_tiles, TANDEM_CHAINS(R"(vfmadd231ps %%zmm14, %%zmm15, %%zmm\n)"),
               16 * 16 * 64},
    Arithmetic{"avxvnni", 32, TANDEM_CHAINS(R"(%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\n)"),
               TANDEM_CHAINS(R"(vfmadd231ps %%ymm14, %%ymm15, %%ymm\n)")},
    Arithmetic{"avx512", 64, TANDEM_CHAINS(R"(vpdpbusd %%zmm14, %%zmm15, %%zmm\n)"),
               TANDEM_CHAINS(R"(vfmadd231ps %%zmm14, %%zmm15, %%zmm\n)")},
    Arithmetic{"avx512bw", 64, TANDEM_CHAINS(R"(vpmaddubsw %%zmm14, %%zmm15, %%zmm13
                                vpmaddwd %%zmm14, %%zmm13, %%zmm13
                                vpaddd %%zmm13, %%zmm\n, %%zmm\n)"),
               TANDEM_CHAINS(R"(vfmadd231ps %%zmm14, %%zmm15, %%zmm\n)")},
    Arithmetic{"avx2", 32, TANDEM_CHAINS(R"(vpmaddubsw %%ymm14, %%ymm15, %%ymm13
                                vpmaddwd %%ymm14, %%ymm13, %%ymm13
                                vpaddd %%ymm13, %%ymm\n, %%ymm\n)"),
               TANDEM_CHAINS(R"(vfmadd231ps %%ymm14, %%ymm15, %%ymm\n)")}};
#elif defined(__aarch64__)
#define TANDEM_CHAINS(body)                                                                       \
  [] {                                                                                            \
    int64_t left = kLoops;                                                                        \
    asm volatile(                                                                                 \
        ".arch armv8.2-a+dotprod+i8mm; movi v0.16b, 0\n"                                          \
        "1: .irp n,16,17,18,19,20,21,22,23,24,25,26,27\n" body "\n.endr; subs %0, %0, 1; b.ne 1b" \
        : "+r"(left)::"cc", "v0", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24",  \
          "v25", "v26", "v27");                                                                   \
  }
constexpr std::array kArithmetic{
    Arithmetic{"i8mm", 16, TANDEM_CHAINS(R"(smmla v\n\().4s, v0.16b, v0.16b)"),
               TANDEM_CHAINS(R"(fmla v\n\().4s, v0.4s, v0.4s)"), 32},
    Arithmetic{"neon", 16, TANDEM_CHAINS(R"(sdot v\n\().4s, v0.16b, v0.16b)"),
               TANDEM_CHAINS(R"(fmla v\n\().4s, v0.4s, v0.4s)")}};
#else
constexpr std::array<Arithmetic, 0> kArithmetic{};
#endif

// Returns the fastest of several tries, because interference can only slow a try down.
double least_seconds(ThreadPool& pool, const std::function<void(int64_t share)>& work) {
  auto least = std::chrono::steady_clock::duration::max();
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    pool.for_each(pool.size(), [&](int64_t share, int /*thread*/) { work(share); });
    least = std::min(least, std::chrono::steady_clock::now() - start);
  }
  return std::chrono::duration<double>(least).count();
}

// Reads one byte of each cache line, which loads the whole line.
void read_streams(const std::byte* start, int64_t stream_bytes, int streams) {
  constexpr int64_t kAhead = 1024;
  for (int64_t at = 0; at < stream_bytes; at += kLine) {
    for (int stream = 0; stream < streams; ++stream) {
      const std::byte* line = start + stream * stream_bytes + at;
      __builtin_prefetch(line + kAhead);
      [[maybe_unused]] const std::byte value = *static_cast<const volatile std::byte*>(line);
    }
  }
}

double measure_bandwidth(const Device& device) {
  constexpr int64_t kMargin = 4096;  // The prefetches run past the end by up to this much.
  const auto size = static_cast<int64_t>(std::min(this_machine().memory_bytes / 16, 1UL << 30));
  const DeviceBuffer buffer(device.packs.front(), size + kMargin);
  const int threads = device.pool->size();
  const int64_t share_bytes = size / threads;
  device.pool->for_each(threads, [&](int64_t share, int /*thread*/) {
    std::memset(buffer.data() + share * share_bytes, 1, share_bytes);
  });
  double best = 0;
  for (const int streams : {1, 2, 4, 8}) {
    // An odd count of lines keeps the streams in different cache sets.
    const int64_t stream_bytes = ((share_bytes / streams / kLine - 1) | 1) * kLine;
    const double seconds = least_seconds(*device.pool, [&](int64_t share) {
      read_streams(buffer.data() + share * share_bytes, stream_bytes, streams);
    });
    best = std::max(best, static_cast<double>(stream_bytes * streams * threads) / seconds);
  }
  return best;
}

}  // namespace

Ceilings measure_ceilings(const Device& device) {
  Ceilings ceilings;
  if (!device.packs.front()->on_cpu()) return ceilings;
  ceilings.bytes = measure_bandwidth(device);
  for (const Arithmetic& set : kArithmetic) {
    if (set.pack != device.packs.front()->name()) continue;
    const auto rate = [&](void (*loop)(), int lanes) {
      return 2.0 * lanes * kChains * kLoops * device.pool->size() /
             least_seconds(*device.pool, [&](int64_t /*share*/) { loop(); });
    };
    ceilings.int8_operations = rate(set.int8, set.int8_products);
    ceilings.float_operations = rate(set.floats, set.vector_bytes / 4);
  }
  return ceilings;
}

}  // namespace tandem::bench
