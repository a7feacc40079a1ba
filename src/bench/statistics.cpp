#include "bench/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace tandem::bench {
namespace {

// Returns the two-sided 95% critical value of Student's t, within 1%.
double critical_t(double freedom) {
  if (freedom < 2) return 12.71;
  if (freedom < 3) return 4.30;
  return 1.96 + 2.37 / freedom + 2.82 / std::pow(freedom, 2) + 2.56 / std::pow(freedom, 3);
}

}  // namespace

double percentile(std::vector<double> values, double percent) {
  std::ranges::sort(values);
  const double rank = percent / 100 * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(rank);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                   rank - std::floor(rank));
}

Statistics summarize(std::vector<double> values) {
  const auto count = static_cast<double>(values.size());
  Statistics result;
  result.count = std::ssize(values);
  result.mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - result.mean) * (value - result.mean);
  result.std = count > 1 ? std::sqrt(squares / (count - 1)) : 0;
  result.min = std::ranges::min(values);
  result.max = std::ranges::max(values);
  result.median = percentile(std::move(values), 50);
  return result;
}

bool within_noise(const Statistics& a, const Statistics& b) {
  const double difference = std::abs(a.mean - b.mean);
  if (a.std == 0 && b.std == 0) return difference == 0;
  if (a.count < 2 || b.count < 2) {
    const Statistics& known = a.count < 2 ? b : a;
    const auto count = static_cast<double>(known.count);
    return difference <= critical_t(count - 1) * known.std * std::sqrt(1 + 1 / count);
  }
  double variance = 0;
  double uncertainty = 0;
  for (const Statistics& side : {a, b}) {
    const double part = side.std * side.std / static_cast<double>(side.count);
    variance += part;
    uncertainty += part * part / static_cast<double>(side.count - 1);
  }
  return difference <= critical_t(variance * variance / uncertainty) * std::sqrt(variance);
}

}  // namespace tandem::bench
