#pragma once

#include <cstdint>
#include <vector>

namespace tandem::bench {

struct Statistics {
  double mean = 0;
  double std = 0;  // The sample standard deviation (n - 1), or 0 for one value.
  double min = 0;
  double max = 0;
  double median = 0;
  int64_t count = 0;
};

// Both functions need at least one value. A percentile, from 0 to 100, is interpolated between the
// two nearest values.
Statistics summarize(std::vector<double> values);
double percentile(std::vector<double> values, double percent);

// Whether chance explains the difference of the means, by Welch's t-test at 95%. A side with one
// value has no known spread, so the other side's spread is used for both.
bool within_noise(const Statistics& a, const Statistics& b);

}  // namespace tandem::bench
