#include "train/attention.h"

#include <algorithm>
#include <climits>
#include <limits>

namespace tandem::train {
namespace {

constexpr int kBlockQueries = 96;

// One head of some neighbouring queries. Its scores are a dense matrix, with a column for each key
// that any of those queries sees, one KeySet after another.
class Block {
 public:
  Block(const Attention& attention, const Compute& compute, int thread, int head, int first)
      : attention_(attention),
        compute_(compute),
        thread_(thread),
        head_(head),
        rows_{first, std::min<int>(first + kBlockQueries, attention.queries.rows())} {
    for (size_t set = 0; set < attention.sets.size(); ++set) {
      Range keys{INT_MAX, 0};
      for (int row = rows_.begin; row < rows_.end; ++row) {
        const Range seen = attention.sets[set].seen[row];
        if (seen.size() > 0)
          keys = {std::min(keys.begin, seen.begin), std::max(keys.end, seen.end)};
      }
      if (keys.end == 0) continue;
      parts_.push_back({set, keys, columns_});
      columns_ += keys.size();
    }
  }

  void forward(const Matrix& output) const {
    const Matrix weights = probabilities();
    for (const Part& part : parts_) {
      multiply(columns(weights, part), shared(set_of(part).values, part), own(output, rows_),
               part.column == 0 ? Into::replace : Into::add);
    }
  }

  // The gradients of keys and values belong to this head alone, with one for each KeySet.
  void backward(const Matrix& output_gradient, const Matrix& query_gradient,
                std::span<const Matrix> key_gradients,
                std::span<const Matrix> value_gradients) const {
    const Matrix weights = probabilities();
    const Matrix slopes(rows_.size(), columns_);
    const View incoming = own(output_gradient, rows_);
    const auto rows_in = [](std::span<const Matrix> gradients, const Part& part) {
      return gradients[part.set].view().some_rows(part.keys.begin, part.keys.size());
    };
    for (const Part& part : parts_) {
      multiply(columns(weights, part).transposed(), incoming, rows_in(value_gradients, part),
               Into::add);
      multiply(incoming, shared(set_of(part).values, part).transposed(), columns(slopes, part),
               Into::replace);
    }
    for (int row = 0; row < rows_.size(); ++row) {
      const std::span<const float> weight = weights[row];
      const std::span<float> slope = slopes[row];
      const float mean = dot(weight, slope);
      for (int i = 0; i < columns_; ++i) slope[i] = weight[i] * (slope[i] - mean);
    }
    for (const Part& part : parts_) {
      multiply(columns(slopes, part), shared(set_of(part).keys, part), own(query_gradient, rows_),
               Into::add, attention_.scale);
      multiply(columns(slopes, part).transposed(), own(attention_.queries, rows_),
               rows_in(key_gradients, part), Into::add, attention_.scale);
    }
  }

 private:
  struct Part {
    size_t set;
    Range keys;
    int column;
  };

  [[nodiscard]] const KeySet& set_of(const Part& part) const { return attention_.sets[part.set]; }

  [[nodiscard]] View of_head(const Matrix& matrix, int64_t head, Range rows) const {
    const int size = attention_.head_dim;
    return matrix.view().some_rows(rows.begin, rows.size()).some_columns(head * size, size);
  }
  [[nodiscard]] View own(const Matrix& matrix, Range rows) const {
    return of_head(matrix, head_, rows);
  }
  // Returns this head's view of the keys or values, which a group of heads shares.
  [[nodiscard]] View shared(const Matrix& matrix, const Part& part) const {
    return of_head(matrix, head_ / (attention_.queries.width() / matrix.width()), part.keys);
  }
  static View columns(const Matrix& scores, const Part& part) {
    return scores.view().some_columns(part.column, part.keys.size());
  }

  void multiply(View a, View b, View c, Into into, float scale = 1) const {
    compute_.multiply_here(thread_, a, b, c, into, scale);
  }

  [[nodiscard]] Matrix probabilities() const {
    constexpr float kUnseen = -std::numeric_limits<float>::infinity();
    Matrix scores(rows_.size(), columns_);
    for (const Part& part : parts_) {
      const View own_scores = columns(scores, part);
      multiply(own(attention_.queries, rows_), shared(set_of(part).keys, part).transposed(),
               own_scores, Into::replace, attention_.scale);
      for (int row = 0; row < rows_.size(); ++row) {
        const Range seen = set_of(part).seen[rows_.begin + row];
        const auto at = [&](int key) {
          return own_scores.row(row) + std::clamp(key - part.keys.begin, 0, part.keys.size());
        };
        std::fill(at(0), at(seen.begin), kUnseen);
        std::fill(at(seen.end), at(INT_MAX), kUnseen);
      }
    }
    for (int row = 0; row < rows_.size(); ++row) compute_.softmax(scores[row]);
    return scores;
  }

  const Attention& attention_;
  const Compute& compute_;
  int thread_;
  int head_;
  Range rows_;
  std::vector<Part> parts_;
  int columns_ = 0;
};

}  // namespace

Matrix Attention::forward(const Compute& compute) const {
  Matrix output(queries.rows(), queries.width());
  const int64_t blocks = round_up(queries.rows(), kBlockQueries) / kBlockQueries;
  compute.device().pool->for_each(blocks * (queries.width() / head_dim),
                                  [&](int64_t task, int thread) {
                                    Block(*this, compute, thread, static_cast<int>(task / blocks),
                                          static_cast<int>(task % blocks) * kBlockQueries)
                                        .forward(output);
                                  });
  return output;
}

// Each head sums the gradients of its keys and values separately, so that heads can run in
// parallel.
void Attention::backward(const Compute& compute, const Matrix& output_gradient,
                         const Matrix& query_gradient) const {
  const int64_t heads = queries.width() / head_dim;
  std::vector<std::vector<Matrix>> key_sums(heads);
  std::vector<std::vector<Matrix>> value_sums(heads);
  compute.device().pool->for_each(heads, [&](int64_t head, int thread) {
    for (const KeySet& set : sets) {
      key_sums[head].push_back(Matrix::zeros(set.keys.rows(), head_dim));
      value_sums[head].push_back(Matrix::zeros(set.keys.rows(), head_dim));
    }
    for (int first = 0; first < queries.rows(); first += kBlockQueries) {
      Block(*this, compute, thread, static_cast<int>(head), first)
          .backward(output_gradient, query_gradient, key_sums[head], value_sums[head]);
    }
  });
  for (size_t index = 0; index < sets.size(); ++index) {
    const KeySet& set = sets[index];
    const int64_t group = queries.width() / set.keys.width();
    compute.for_rows(set.keys.rows(), [&](int64_t row) {
      for (int64_t head = 0; head < heads; ++head) {
        const int64_t at = head / group * head_dim;
        add_scaled(set.key_gradient[row].subspan(at, head_dim), key_sums[head][index][row]);
        add_scaled(set.value_gradient[row].subspan(at, head_dim), value_sums[head][index][row]);
      }
    });
  }
}

}  // namespace tandem::train
