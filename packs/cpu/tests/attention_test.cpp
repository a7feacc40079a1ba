#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "harness.h"

namespace tandem::cpu {
namespace {

constexpr int kLength = 531;  // Two spans and a part of a page.
constexpr int kPages = 17;
constexpr int kKvHeads = 2;
constexpr int kGroup = 3;
constexpr float kScale = 0.3F;
constexpr std::pair<tandem_mask, int> kMasks[]{
    {TANDEM_MASK_CAUSAL, 0}, {TANDEM_MASK_WINDOW, 3}, {TANDEM_MASK_WINDOW, 270},
    {TANDEM_MASK_BLOCK, 0},  {TANDEM_MASK_BLOCK, 3},  {TANDEM_MASK_CAUSAL_BLOCK, 270}};

// Returns a value after the rounding that the KV cache applies.
double stored(const tandem_tensor& tensor, int row, int head, int dim, const tandem_kv_layer& kv) {
  const float* values = &at(tensor, row, head * kv.head_dim);
  if (kv.type == TANDEM_F32) return values[dim];
  if (kv.type == TANDEM_F16) {
    const double step = std::ldexp(1, std::max(std::ilogb(values[dim]), -14) - 10);
    return std::nearbyint(values[dim] / step) * step;
  }
  float largest = 0;
  for (int i = dim / 32 * 32; i < std::min(kv.head_dim, dim / 32 * 32 + 32); ++i) {
    largest = std::max(largest, std::abs(values[i]));
  }
  return std::nearbyint(values[dim] * (127 / largest)) * (largest / 127);
}

struct History {
  History(const tandem_op& write) : head_dim(write.head_dim) {
    for (int row = 0; row < kLength; ++row) {
      for (int i = 0; i < kKvHeads * head_dim; ++i) {
        keys.push_back(stored(*write.inputs[0], row, i / head_dim, i % head_dim, *write.kv));
        values.push_back(stored(*write.inputs[2], row, i / head_dim, i % head_dim, *write.kv));
      }
    }
  }

  [[nodiscard]] std::vector<double> attend(const float* query, int kv_head, int first,
                                           int last) const {
    std::vector<double> result(head_dim);
    double total = 0;
    for (int position = first; position <= last; ++position) {
      const int start = (position * kKvHeads + kv_head) * head_dim;
      const double weight =
          std::exp(kScale * std::inner_product(query, query + head_dim, &keys[start], 0.0));
      total += weight;
      for (int i = 0; i < head_dim; ++i) result[i] += weight * values[start + i];
    }
    for (double& value : result) value /= total;
    return result;
  }

  int head_dim;
  std::vector<double> keys;
  std::vector<double> values;
};

// The first and the last position that a row sees.
std::pair<int, int> seen_by(int row, const tandem_op& op, const tandem_step& step) {
  const int own = step.positions[row];
  const int start = op.mask == TANDEM_MASK_WINDOW ? own + 1 : step.positions[0];
  const int lowest = (op.flags & TANDEM_SKIP_FIRST) != 0 ? 1 : 0;
  return {op.window > 0 ? std::max(lowest, start - op.window) : lowest,
          op.mask == TANDEM_MASK_BLOCK ? step.positions[step.rows - 1] : own};
}

void expect_attention(const History& history, const tandem_op& op, const tandem_step& step) {
  for (int row = 0; row < step.rows; ++row) {
    const auto [first, last] = seen_by(row, op, step);
    for (int head = 0; head < kKvHeads * kGroup; ++head) {
      const int start = head * op.head_dim;
      const auto expected =
          history.attend(&at(*op.inputs[0], row, start), head / kGroup, first, last);
      for (int i = 0; i < op.head_dim; ++i) {
        // Scores reach about 10, and a float's error there is 1e-6 of a weight.
        ASSERT_NEAR(at(*op.outputs[0], row, start + i), expected[i], 2e-5)
            << "type " << op.kv->type << ", mask " << op.mask << ", window " << op.window
            << ", position " << last;
      }
    }
  }
}

TEST_P(EachPack, AttendsOverScatteredPagesAsDefined) {
  std::vector<int32_t> table(kPages);
  std::iota(table.begin(), table.end(), 0);
  std::shuffle(table.begin(), table.end(), random);
  const int32_t* tables[] = {table.data()};
  std::vector<int32_t> positions(kLength);
  std::iota(positions.begin(), positions.end(), 0);
  std::vector<int32_t> row_pages(kLength);
  for (int i = 0; i < kLength; ++i) row_pages[i] = table[i / TANDEM_PAGE_POSITIONS];

  for (const auto& [type, head_dim] :
       {std::pair{TANDEM_F32, 20}, {TANDEM_F16, 64}, {TANDEM_Q8, 40}}) {
    const tandem_kv_layer kv{sizeof kv, type, 128, kKvHeads, head_dim, 0};
    tandem_step step = make_step(kLength);
    step.positions = positions.data();
    step.row_pages = row_pages.data();
    step.page_bytes = kv.offset + 2 * kKvHeads * padded(head_dim) / 32 * tandem_kv_tile_bytes(type);
    step.pages = memory(kPages * step.page_bytes);

    tandem_op write = make_op(TANDEM_OP_KV_WRITE);
    write.kv = &kv;
    write.head_dim = head_dim;
    write.inputs[0] = &random_tensor(kLength, kKvHeads * head_dim);
    write.inputs[2] = &random_tensor(kLength, kKvHeads * head_dim);
    run(write, step);
    const History history(write);

    // The cases are the start, a chunk across two spans, and the last two tokens as in decoding.
    for (const auto& [first, rows] : {std::pair{0, 35}, {1, 4}, {240, 37}, {kLength - 2, 2}}) {
      for (const auto& [mask, window] : kMasks) {
        const int32_t first_rows[] = {0, rows};
        step.rows = rows;
        step.threads = 4;
        step.sequences = 1;
        step.first_rows = first_rows;
        step.positions = positions.data() + first;
        step.page_tables = tables;
        tandem_op op = make_op(TANDEM_OP_ATTENTION);
        op.kv = &kv;
        op.head_dim = head_dim;
        op.scale = kScale;
        op.mask = mask;
        op.flags = first == 1 || first == 240 ? TANDEM_SKIP_FIRST : 0;
        op.window = window;
        op.inputs[0] = &random_tensor(rows, kKvHeads * kGroup * head_dim);
        op.outputs[0] = &tensor(rows, kKvHeads * kGroup * head_dim);
        const std::vector<int64_t> tasks = run(op, step);
        expect_attention(history, op, step);
        const bool spans_were_split = tasks.at(1) > 0;
        EXPECT_EQ(spans_were_split, rows == 2 && window != 3);
      }
    }
  }
}

}  // namespace
}  // namespace tandem::cpu
