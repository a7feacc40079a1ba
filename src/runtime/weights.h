#pragma once

#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "formats/dtype.h"
#include "runtime/pack.h"
#include "runtime/thread_pool.h"

namespace tandem {

// A matrix in the layout of `pack`, the only pack that can read it.
struct Weight {
  tandem_weight descriptor;
  const Pack* pack;
};

// f32 values: a gain, a bias or frequencies.
using Vector = tandem_tensor;

// Fills one row. For a float type, `codes` takes the values' bytes, and a place that no row's
// source writes is zero. Called from several threads.
using RowSource = std::function<void(int64_t row, const IntRow& out)>;

// Owns a model's weights. References to them last as long as it does.
class WeightStore {
 public:
  WeightStore(PackList packs, ThreadPool& pool) : packs_(std::move(packs)), pool_(pool) {}

  // A quantised row is read in whole blocks, so `source` pads it if `columns` calls for that.
  const Weight& add_matrix(DType type, int64_t rows, int64_t columns, const RowSource& source);
  const Vector& add_vector(std::span<const float> values);

  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  std::byte* allocate(int64_t bytes);

  PackList packs_;
  ThreadPool& pool_;
  std::vector<DeviceBuffer> slabs_;
  int64_t slab_used_ = 0;
  int64_t bytes_ = 0;
  std::deque<Weight> matrices_;
  std::deque<Vector> vectors_;
};

}  // namespace tandem
