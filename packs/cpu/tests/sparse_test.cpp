#include <cmath>
#include <numeric>

#include "harness.h"

namespace tandem::cpu {
namespace {

// One sequence, whose pages hold entries and then index keys.
class EachPacksEntries : public EachPack {
 protected:
  static constexpr int kPositions = 700;
  static constexpr int kPageCount = 22;
  static constexpr int kHeads = 18;
  static constexpr int kKeyDim = 40;
  static constexpr int kValueDim = 64;
  static constexpr int kIndexDim = 64;
  static constexpr float kScoreScale = 0.15F;

  void fill_cache(tandem_type type, int block_keys = 0) {
    std::iota(table_.begin(), table_.end(), 0);
    std::shuffle(table_.begin(), table_.end(), random);
    std::iota(positions_.begin(), positions_.end(), 0);
    for (int i = 0; i < kPositions; ++i) row_pages_[i] = table_[i / TANDEM_PAGE_POSITIONS];
    entries_ = {sizeof entries_, type, 64, 1, kKeyDim, kValueDim, 0};
    const int64_t end = entries_.offset + TANDEM_PAGE_POSITIONS * tandem_entry_bytes(&entries_);
    index_ = {sizeof index_, type, end, kIndexDim, 1, block_keys, block_keys > 0 ? 1 : 0};
    page_bytes_ = end + tandem_index_page_bytes(&index_);
    pages_ = memory(kPageCount * page_bytes_);
    keys = &random_tensor(kPositions, kKeyDim);
    values = &random_tensor(kPositions, kValueDim);
    index_keys = &random_tensor(kPositions, kIndexDim);
    write_cache();
  }

  void write_cache() {
    tandem_op write = on_entries(TANDEM_OP_ENTRY_WRITE);
    write.inputs[0] = keys;
    write.inputs[1] = values;
    run(write, last_rows(kPositions));
    write = on_index(TANDEM_OP_INDEX_WRITE);
    write.inputs[0] = index_keys;
    run(write, last_rows(kPositions));
  }

  tandem_op on_entries(tandem_op_kind kind) {
    tandem_op op = make_op(kind);
    op.params = reinterpret_cast<const tandem_params*>(&entries_);
    return op;
  }

  tandem_op on_index(tandem_op_kind kind) {
    tandem_op op = make_op(kind);
    op.params = reinterpret_cast<const tandem_params*>(&index_);
    return op;
  }

  tandem_step last_rows(int rows) {
    first_rows_ = {0, rows};
    tandem_step step = make_step(rows);
    step.threads = 4;
    step.sequences = 1;
    step.first_rows = first_rows_.data();
    step.positions = &positions_[kPositions - rows];
    step.row_pages = &row_pages_[kPositions - rows];
    step.page_tables = &table_start_;
    step.pages = pages_;
    step.page_bytes = page_bytes_;
    step.skipped_keys = &skipped;
    return step;
  }

  tandem_op attention_of(int rows) {
    tandem_op op = on_entries(TANDEM_OP_ENTRY_ATTENTION);
    op.scale = kScoreScale;
    op.inputs[0] = &random_tensor(rows, kHeads * kKeyDim);
    op.inputs[1] = &random_tensor(rows, kHeads * kValueDim);
    op.outputs[0] = &tensor(rows, kHeads * kValueDim);
    return op;
  }

  static double product(const tandem_tensor& queries, int row, int head,
                        const tandem_tensor& cached, int position) {
    const int64_t dim = cached.shape[1];
    const float* query = &at(queries, row, head * dim);
    return std::inner_product(query, query + dim, &at(cached, position, 0), 0.0);
  }

  // Returns the root mean square error, over that of the results.
  double attention_error(const tandem_op& op) {
    const tandem_step step = last_rows(static_cast<int>(op.inputs[0]->shape[0]));
    run(op, step);
    double errors = 0;
    double squares = 0;
    for (int row = 0; row < step.rows; ++row) {
      std::vector<int> seen(op.inputs[2] != nullptr ? op.inputs[2]->shape[1]
                                                    : step.positions[row] + 1);
      for (int i = 0; i < std::ssize(seen); ++i)
        seen[i] = op.inputs[2] != nullptr ? static_cast<int>(at(*op.inputs[2], row, i)) : i;
      for (int head = 0; head < kHeads; ++head) {
        std::vector<double> sums(kValueDim);
        double total = 0;
        for (const int position : seen) {
          const double weight =
              std::exp(op.scale * (product(*op.inputs[0], row, head, *keys, position) +
                                   product(*op.inputs[1], row, head, *values, position)));
          total += weight;
          for (int i = 0; i < kValueDim; ++i) sums[i] += weight * at(*values, position, i);
        }
        for (int i = 0; i < kValueDim; ++i) {
          errors += std::pow(at(*op.outputs[0], row, head * kValueDim + i) - sums[i] / total, 2);
          squares += std::pow(sums[i] / total, 2);
        }
      }
    }
    return std::sqrt(errors / squares);
  }

  // Returns how many of the chosen are not among the best by these scores.
  static int wrong_choices(const float* chosen, int count, const std::vector<double>& scores) {
    EXPECT_EQ(std::adjacent_find(chosen, chosen + count, std::greater_equal()), chosen + count);
    std::vector<double> best = scores;
    std::ranges::sort(best, std::greater());
    return static_cast<int>(std::count_if(chosen, chosen + count, [&](float one) {
      return scores.at(static_cast<size_t>(one)) < best[count - 1];
    }));
  }

  const tandem_tensor* keys = nullptr;
  const tandem_tensor* values = nullptr;
  const tandem_tensor* index_keys = nullptr;
  int64_t skipped = 0;

 private:
  tandem_entry_layer entries_{};
  tandem_index_layer index_{};
  std::vector<int32_t> table_ = std::vector<int32_t>(kPageCount);
  const int32_t* table_start_ = table_.data();
  std::vector<int32_t> positions_ = std::vector<int32_t>(kPositions);
  std::vector<int32_t> row_pages_ = positions_;
  std::vector<int32_t> first_rows_;
  void* pages_ = nullptr;
  int64_t page_bytes_ = 0;
};

TEST_P(EachPacksEntries, AttendToEveryPositionOrToTheChosenOnes) {
  constexpr int kChosen = 300;
  for (const auto& [type, tolerance] :
       {std::pair{TANDEM_F32, 1e-5}, {TANDEM_F16, 1e-3}, {TANDEM_ROTATED_Q8, 0.03}}) {
    fill_cache(type);
    for (const int rows : {1, 17}) {
      tandem_op op = attention_of(rows);
      EXPECT_LT(attention_error(op), tolerance) << type;
      op.window = 1;
      op.inputs[2] = &tensor(rows, kChosen);
      for (int i = 0; i < rows * kChosen; ++i)
        at(*op.inputs[2], i / kChosen, i % kChosen) =
            static_cast<float>(2 * (i % kChosen) + random() % 2);
      skipped = 0;
      EXPECT_LT(attention_error(op), tolerance) << type;
      EXPECT_EQ(skipped, rows * (kPositions - kChosen) - rows * (rows - 1) / 2);
    }
  }
  expect_matrix_products();
}

// Vectors that rotate into equal values, and equal weights, make the largest sums that there can
// be.
TEST_P(EachPacksEntries, DoNotOverflowWhereEveryProductIsAtItsLargest) {
  fill_cache(TANDEM_ROTATED_Q8);
  const tandem_op op = attention_of(1);
  for (int i = 0; i < kValueDim; ++i) {
    double flat = 0;
    for (int to = 0; to < kValueDim; ++to) flat += rotation(to, i) / 4;
    for (int position = 0; position < kPositions; ++position)
      at(*values, position, i) = static_cast<float>(position < 200 ? -flat : flat);
    for (int head = 0; head < kHeads; ++head)
      at(*op.inputs[1], 0, head * kValueDim + i) = static_cast<float>(head % 2 == 0 ? -flat : flat);
  }
  std::fill_n(&at(*op.inputs[0], 0, 0), kHeads * kKeyDim, 0.0F);
  write_cache();
  EXPECT_LT(attention_error(op), 0.03);
}

TEST_P(EachPacksEntries, AreChosenByTheirIndexScores) {
  constexpr int kChosen = 100;
  for (const auto& [type, most_wrong] : {std::pair{TANDEM_F32, 0}, {TANDEM_ROTATED_Q8, 4}}) {
    fill_cache(type);
    for (const int rows : {1, 17}) {
      tandem_op op = on_index(TANDEM_OP_INDEX_SELECT);
      op.inputs[0] = &random_tensor(rows, kHeads * kIndexDim);
      op.inputs[1] = &random_tensor(rows, kHeads);
      op.outputs[0] = &tensor(rows, kChosen);
      EXPECT_EQ(run(op, last_rows(rows)).at(1) > 0, rows == 1);
      for (int row = 0; row < rows; ++row) {
        std::vector<double> scores(kPositions - rows + row + 1);
        for (int key = 0; key < std::ssize(scores); ++key) {
          for (int head = 0; head < kHeads; ++head)
            scores[key] += at(*op.inputs[1], row, head) *
                           std::max(0.0, product(*op.inputs[0], row, head, *index_keys, key));
        }
        EXPECT_LE(wrong_choices(&at(*op.outputs[0], row, 0), kChosen, scores), most_wrong);
      }
    }
  }
}

TEST_P(EachPacksEntries, WithEqualScoresAreChosenFromTheStart) {
  fill_cache(TANDEM_ROTATED_Q8);
  tandem_op op = on_index(TANDEM_OP_INDEX_SELECT);
  op.inputs[0] = &random_tensor(1, kIndexDim, 0);
  op.outputs[0] = &tensor(1, 50);
  run(op, last_rows(1));
  for (int i = 0; i < 50; ++i) EXPECT_EQ(at(*op.outputs[0], 0, i), i);
}

TEST_P(EachPacksEntries, AreChosenInBlocksForEachHeadWithTheRowsOwn) {
  constexpr int kBlockKeys = 64;
  constexpr int kChosen = 4;
  fill_cache(TANDEM_F32, kBlockKeys);
  for (const int rows : {1, 70}) {
    tandem_op op = on_index(TANDEM_OP_INDEX_SELECT);
    op.inputs[0] = &random_tensor(rows, 2 * kIndexDim);
    op.outputs[0] = &tensor(rows, 2 * kChosen);
    run(op, last_rows(rows));
    for (int list = 0; list < 2 * rows; ++list) {
      const int own = kPositions - rows + list / 2;
      std::vector<double> scores(own / kBlockKeys + 1, -HUGE_VAL);
      for (int key = 0; key <= own; ++key)
        scores[key / kBlockKeys] = std::max(
            scores[key / kBlockKeys], product(*op.inputs[0], list / 2, list % 2, *index_keys, key));
      scores.back() = HUGE_VAL;
      EXPECT_EQ(wrong_choices(&at(*op.outputs[0], list / 2, list % 2 * kChosen), kChosen, scores),
                0);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Packs, EachPacksEntries, ::testing::ValuesIn(pack_files()), pack_name);

}  // namespace
}  // namespace tandem::cpu
