#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "formats/dtype.h"
#include "runtime/exec/thread_pool.h"
#include "runtime/packs/pack.h"
#include "runtime/split/sharding.h"

namespace tandem {

// Fills one row. For a float type, `codes` takes the values' bytes. A position that is written for
// no row stays zero. It is called from several threads.
using RowSource = std::function<void(int64_t row, const IntRow& out)>;

// Reads one matrix of a stack.
using StackSource = std::function<RowSource(int index)>;

// Some rows of a matrix, or of each matrix in a stack.
struct Shard {
  IndexRange rows;
  tandem_weight descriptor;  // It has no data if it is empty, or if another rank holds it.
};

// A stack that has room for only some of its matrices at a time.
struct StreamedStack {
  tandem_weight room;
  int count;
  int slots;
  int64_t rows;        // In each matrix.
  StackSource source;  // Several threads may call it at once.
};

// A matrix in the layout of `pack`, the only pack that can read it.
struct Weight {
  tandem_weight descriptor;
  const Pack* pack;
  int64_t bytes = 0;
  // About each row's sum of squares, for the matrices that make queries and keys.
  std::vector<float> row_squares{};
  // If set, it lists the column of the input that each of the matrix's columns multiplies.
  const tandem_tensor* column_order = nullptr;
  // With either of these, `descriptor` has the whole shape and no data.
  std::vector<Shard> shards{};
  std::shared_ptr<const StreamedStack> streamed = nullptr;
};

struct MatrixOptions {
  int heads = 0;                 // See tandem_weight.
  bool stays_whole = false;      // It is too small to be worth a gather.
  bool reads_every_row = false;  // Its source must also see the rows of other ranks.
};

// A vector of f32 values, such as a gain, a bias or frequencies.
using Vector = tandem_tensor;

// Returns a matrix without values, for a graph that no pack will run.
Weight shape_only_weight(int64_t rows, int64_t columns, int heads = 0);

// Returns the bytes that a row takes in memory, which for some types is more than in a file. Only
// the standard packs keep a codebook's indices.
uint64_t loaded_row_bytes(DType type, int64_t columns, bool keeps_indices = true);

// Owns a model's weights. References to them last as long as it does.
class WeightStore {
 public:
  // Shards for NUMA nodes need one share for each of the pool's nodes.
  WeightStore(PackList packs, ThreadPool& pool, Sharding sharding = {})
      : packs_(std::move(packs)),
        pool_(pool),
        sharding_(std::move(sharding)),
        slabs_(1 + (is_by_node() ? sharding_.shares.size() : 0)) {}

  // A quantised row is read in whole blocks, so `source` must pad a partial last block.
  Weight& add_matrix(DType type, int64_t rows, int64_t columns, const RowSource& source,
                     const MatrixOptions& options = {});
  // Adds `count` matrices as one weight, one after another and each with padded rows. Each source
  // is destroyed before the next is requested.
  const Weight& add_stack(DType type, int count, int64_t rows, int64_t columns,
                          const StackSource& sources);
  // Adds a stack with room for `slots` of its matrices, and reads none of them.
  const Weight& add_streamed_stack(DType type, int count, int slots, int64_t rows, int64_t columns,
                                   StackSource sources);
  void fill_slot(const Weight& streamed, int slot, const RowSource& source);
  const Vector& add_vector(std::span<const float> values);

  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  struct Slabs {
    std::vector<DeviceBuffer> buffers;
    int64_t used = 0;  // Of the last one.
  };

  [[nodiscard]] bool is_by_node() const { return !sharding_.shares.empty() && !sharding_.own; }
  std::byte* allocate(int64_t bytes, std::optional<int> node = std::nullopt);
  Weight& new_weight(DType type, int64_t rows, int64_t columns, int heads, bool is_in_parts);
  Weight& place_matrices(DType type, int count, int64_t rows, int64_t columns,
                         const MatrixOptions& options);
  void fill(const Weight& weight, int index, int64_t rows, const RowSource& source,
            bool every_row = false);

  PackList packs_;
  ThreadPool& pool_;
  Sharding sharding_;
  std::vector<Slabs> slabs_;  // Those that may lie anywhere, and then each node's.
  int64_t bytes_ = 0;
  std::deque<Weight> matrices_;
  std::deque<Vector> vectors_;
  std::deque<tandem_codebook> codebooks_;
};

}  // namespace tandem
