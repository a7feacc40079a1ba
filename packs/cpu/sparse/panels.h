#pragma once

// Products of queries with a panel, which is 32 keys side by side in the lanes.

#include "kv_pages.h"

namespace tandem::cpu::sparse {

inline constexpr int kPanelKeys = kBlock;
inline constexpr int kPanelStepBytes = 4 * kPanelKeys;  // Four dimensions of each key.

inline bool offers(uint32_t type) {
  return type == TANDEM_F32 || type == TANDEM_F16 || type == TANDEM_ROTATED_Q8;
}

constexpr int value_bytes(uint32_t type) {
  return type == TANDEM_F32 ? 4 : type == TANDEM_F16 ? 2 : 1;
}

// Without VNNI, x86 adds products in 16 bits, and widening them costs as much as making them. So
// the operand that all lanes share is rounded in runs of four steps. In a run, the codes that meet
// in one 16-bit sum have magnitudes that add up to at most 258, and one widening serves them all.
inline constexpr int kRunSteps = 4;
inline constexpr int kRun = 4 * kRunSteps;

Rounded quantize_in_runs(const float* values, int64_t count, Pairs pairs, int8_t* out);

// A query, rotated and rounded in runs. Its pairs are limited, as in tandem_rotated_block.
struct alignas(kCacheLine) ByteQuery {
  int8_t q[kMaxHeadDim];
  float scale;
  int32_t correction;                               // It takes away the offset of unsigned keys.
  uint16_t run_corrections[kMaxHeadDim / kRun][2];  // The same for each 16-bit sum.
};

void round_query(const float* values, int dim, float scale, ByteQuery& out);

// Rotates and rounds a key or a value, and returns its scale. It writes the padding too.
float round_key(const float* values, int dim, int8_t* out);

// Copies `count` floats, padded, as TANDEM_F32 or TANDEM_F16.
void store_floats(const float* values, int count, uint32_t type, std::byte* out);
// Reads a multiple of 32 such values.
void load_floats(const std::byte* from, int64_t count, uint32_t type, float* out);

using PanelDots = float (*)[kPanelKeys];

// The panel is uint8 [depth / 4][32][4]. The results are exact, and lack both sides' scales.
void score_bytes(const std::byte* panel, int depth, const ByteQuery* queries, int rows,
                 PanelDots dots);
// The panel is [depth][32].
void score_floats(const float* panel, int depth, Strided<float> queries, int rows, PanelDots dots);

// Calls visit(sequence, first row, end row) for each sequence's part of the rows [begin, end).
void for_each_sequence(const tandem_step& step, int begin, int end, const auto& visit) {
  for (int sequence = sequence_of(step, begin); begin < end; ++sequence) {
    const int last = std::min(end, step.first_rows[sequence + 1]);
    visit(sequence, std::exchange(begin, last), last);
  }
}

inline std::byte* page_at(const tandem_step& step, int page, int64_t offset) {
  return static_cast<std::byte*>(step.pages) + page * step.page_bytes + offset;
}

inline int deepest_position(const tandem_step& step) {
  return *std::max_element(step.positions, step.positions + step.rows);
}

}  // namespace tandem::cpu::sparse
