#include "speech/alignment.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/portable_math.h"
#include "runtime/graph/recorder.h"

namespace tandem::speech {
namespace {

// Gives each column a mean of 0 and a deviation of 1.
void standardize(std::span<float> values, size_t columns) {
  const auto rows = static_cast<double>(values.size()) / static_cast<double>(columns);
  for (size_t column = 0; column < columns; ++column) {
    double sum = 0;
    double squares = 0;
    for (size_t i = column; i < values.size(); i += columns) sum += values[i];
    for (size_t i = column; i < values.size(); i += columns)
      squares += (values[i] - sum / rows) * (values[i] - sum / rows);
    const double deviation = std::sqrt(squares / rows) + 1e-30;
    for (size_t i = column; i < values.size(); i += columns)
      values[i] = static_cast<float>((values[i] - sum / rows) / deviation);
  }
}

void add_medians(const float* row, int count, float* sums) {
  constexpr int kReach = 3;
  for (int i = 0; i < count; ++i) {
    float near[2 * kReach + 1];
    for (int j = -kReach; j <= kReach; ++j)
      near[j + kReach] = row[std::max(0, count - 1 - std::abs(count - 1 - std::abs(i + j)))];
    std::ranges::nth_element(near, near + kReach);
    sums[i] += near[kReach];
  }
}

// Dynamic time warping. Returns the column at which the path with the highest sum enters each row.
std::vector<int> warp(std::span<const float> scores, int columns) {
  const auto rows = static_cast<int>(scores.size() / columns);
  std::vector<float> best(scores.size());
  const auto at = [&](int row, int column) {
    return row < 0 || column < 0 ? (row == column ? 0 : -std::numeric_limits<float>::infinity())
                                 : best[row * columns + column];
  };
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column)
      best[row * columns + column] =
          scores[row * columns + column] +
          std::max({at(row - 1, column - 1), at(row - 1, column), at(row, column - 1)});
  }
  std::vector<int> entries(rows);
  for (int row = rows - 1, column = columns - 1; row > 0 && column > 0;) {
    const float both = at(row - 1, column - 1);
    const float above = at(row - 1, column);
    if (at(row, column - 1) >= std::max(both, above)) {
      --column;
      continue;
    }
    entries[row--] = column;
    if (both > above) --column;
  }
  return entries;
}

}  // namespace

Alignment::Alignment(const SpeechConfig& config, std::span<const Rows> keys, int positions)
    : config_(config),
      positions_(positions),
      head_dim_(static_cast<int>(keys.front().width / config.heads)) {
  for (const auto& [tap, head] : config.alignment_heads) {
    for (int i = 0; i < head_dim_; ++i) {
      for (int position = 0; position < positions; ++position)
        keys_.push_back(keys[tap][position][head * head_dim_ + i]);
    }
  }
}

std::vector<float> Alignment::attention_of(size_t index, const Rows& queries) const {
  std::vector<float> weights(static_cast<size_t>(queries.count) * positions_);
  for (int row = 0; row < queries.count; ++row) {
    const std::span<float> own =
        std::span(weights).subspan(static_cast<size_t>(row) * positions_, positions_);
    for (int i = 0; i < head_dim_; ++i) {
      const float query = queries[row][config_.alignment_heads[index].head * head_dim_ + i] *
                          usual_attention_scale(head_dim_);
      const float* keys = &keys_[(index * head_dim_ + i) * positions_];
      for (float& score : own) score += query * *keys++;
    }
    const float largest = std::ranges::max(own);
    float total = 0;
    for (float& weight : own) total += weight = portable::exp_below_zero(weight - largest);
    for (float& weight : own) weight /= total;
  }
  return weights;
}

std::vector<int> Alignment::starts(std::span<const Rows> queries, int first) const {
  const int rows = queries.front().count - 1 - first;  // The last row is the end token's.
  std::vector<float> scores(static_cast<size_t>(rows) * positions_);
  for (size_t index = 0; index < config_.alignment_heads.size(); ++index) {
    std::vector<float> weights = attention_of(index, queries[config_.alignment_heads[index].tap]);
    standardize(weights, positions_);
    for (size_t at = 0; at < scores.size(); at += positions_)
      add_medians(&weights[at + static_cast<size_t>(first) * positions_], positions_, &scores[at]);
  }
  return warp(scores, positions_);
}

}  // namespace tandem::speech
