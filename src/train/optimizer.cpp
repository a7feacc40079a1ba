#include "train/optimizer.h"

#include <algorithm>
#include <cmath>

#include "base/portable_math.h"

namespace tandem::train {
namespace {

constexpr double kFirstMemory = 0.9;
constexpr double kSecondMemory = 0.999;
constexpr float kAdamEpsilon = 1e-8F;
constexpr double kAdamDecay = 0.01;

constexpr float kMomentum = 0.95F;
constexpr double kMuonRate = 10;
constexpr double kMuonDecay = 0.1;
constexpr double kAdamRms = 0.2;  // Muon's update is scaled to this RMS, to match AdamW's.
constexpr int kNewtonSchulzSteps = 5;

void scale(const Compute& compute, const Matrix& matrix, double factor) {
  compute.for_rows(matrix.rows(), [&](int64_t row) {
    for (float& value : matrix[row]) value *= static_cast<float>(factor);
  });
}

// Returns Adam's bias correction: the share of its full size that a moment has after `steps` steps
// from zero.
double filled_share(double memory, int64_t steps) {
  return 1 - portable::exp(std::max(-700.0, static_cast<double>(steps) * portable::log(memory)));
}

}  // namespace

Matrix orthogonalize(const Compute& compute, Matrix x) {
  scale(compute, x, 1 / std::max(1e-7, std::sqrt(compute.sum_of_squares(x))));
  const bool is_tall = x.rows() > x.width();
  const int64_t size = std::min(x.rows(), x.width());
  const Matrix gram(size, size);
  const Matrix factor(size, size);
  Matrix next(x.rows(), x.width());
  for (int step = 0; step < kNewtonSchulzSteps; ++step) {
    const View wide = is_tall ? x.view().transposed() : x.view();
    compute.multiply_symmetric(wide, wide.transposed(), gram.view(), Into::replace);
    compute.multiply_symmetric(gram.view(), gram.view(), factor.view(), Into::replace, 2.0315F);
    compute.for_rows(size, [&](int64_t row) {
      add_scaled(factor[row], gram[row], -4.7750F);
      factor[row][row] += 3.4445F;
    });
    compute.multiply((is_tall ? x : factor).view(), (is_tall ? factor : x).view(), next.view(),
                     Into::replace);
    std::swap(x, next);
  }
  return x;
}

Optimizer::Optimizer(TrainableDraft& draft, const Compute& compute, OptimizerOptions options)
    : compute_(compute), shards_(draft.shards()), options_(options) {
  for (Parameter& parameter : draft.parameters()) {
    const int64_t rows = shards_.whole_rows(parameter.value);
    const int64_t width = parameter.value.width();
    const bool by_muon = options.muon && std::min(rows, width) > 1;
    slots_.push_back({&parameter, draft.shards().add(rows, width),
                      by_muon ? Matrix() : draft.shards().add(rows, width)});
  }
}

double Optimizer::clip() const {
  double whole_squares = 0;
  double shard_squares = 0;
  for (const Slot& slot : slots_) {
    const Matrix& gradient = slot.parameter->gradient;
    (shards_.is_shard(gradient) ? shard_squares : whole_squares) +=
        compute_.sum_of_squares(gradient);
  }
  const double norm = std::sqrt(whole_squares + shards_.sum(shard_squares));
  const double factor = options_.clip / (norm + 1e-6);
  if (options_.clip == 0 || factor >= 1) return norm;
  for (const Slot& slot : slots_) scale(compute_, slot.parameter->gradient, factor);
  return norm;
}

void Optimizer::update(int64_t step, double rate) const {
  for (const Slot& slot : slots_) {
    if (slot.second) {
      adamw(slot, step, rate * options_.learning_rate);
    } else {
      muon(slot, rate * options_.learning_rate * kMuonRate);
    }
    std::ranges::fill(slot.parameter->gradient.with_padding(), 0.0F);
  }
}

void Optimizer::adamw(const Slot& slot, int64_t step, double rate) const {
  const auto kept = static_cast<float>(1 - rate * kAdamDecay);
  const auto stride = static_cast<float>(rate / filled_share(kFirstMemory, step + 1));
  const auto root = static_cast<float>(std::sqrt(filled_share(kSecondMemory, step + 1)));
  compute_.for_rows(slot.first.rows(), [&](int64_t row) {
    const std::span<const float> slopes = slot.parameter->gradient[row];
    const std::span<float> values = slot.parameter->value[row];
    const std::span<float> first = slot.first[row];
    const std::span<float> second = slot.second[row];
    for (size_t i = 0; i < values.size(); ++i) {
      first[i] += static_cast<float>(1 - kFirstMemory) * (slopes[i] - first[i]);
      second[i] += static_cast<float>(1 - kSecondMemory) * (slopes[i] * slopes[i] - second[i]);
      values[i] =
          values[i] * kept - stride * first[i] / (std::sqrt(second[i]) / root + kAdamEpsilon);
    }
  });
}

void Optimizer::muon(const Slot& slot, double rate) const {
  const Matrix& value = slot.parameter->value;
  const Matrix& gradient = slot.parameter->gradient;
  compute_.for_rows(value.rows(), [&](int64_t row) {
    const std::span<float> slopes = gradient[row];
    const std::span<float> momentum = slot.first[row];
    for (size_t i = 0; i < slopes.size(); ++i) {
      momentum[i] += (1 - kMomentum) * (slopes[i] - momentum[i]);
      slopes[i] += kMomentum * (momentum[i] - slopes[i]);
    }
  });
  const Matrix direction = orthogonalize(compute_, shards_.gather(gradient));
  const int64_t first = shards_.first_row(gradient);
  const double stride =
      rate * kAdamRms * std::sqrt(static_cast<double>(std::max(direction.rows(), value.width())));
  scale(compute_, value, 1 - rate * kMuonDecay);
  compute_.for_rows(value.rows(), [&](int64_t row) {
    add_scaled(value[row], direction[first + row], static_cast<float>(-stride));
  });
}

std::vector<std::pair<std::string, Matrix>> Optimizer::state() const {
  std::vector<std::pair<std::string, Matrix>> all;
  for (const auto& [parameter, first, second] : slots_) {
    all.emplace_back(parameter->name + ".weight", parameter->value);
    all.emplace_back(parameter->name + ".first_moment", first);
    if (second) all.emplace_back(parameter->name + ".second_moment", second);
  }
  return all;
}

uint64_t Optimizer::state_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [parameter, first, second] : slots_) {
    for (const Matrix& matrix : {parameter->value, parameter->gradient, first, second})
      bytes += matrix.with_padding().size_bytes();
  }
  return bytes;
}

}  // namespace tandem::train
