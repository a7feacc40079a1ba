#pragma once

#include <memory>
#include <optional>

#include "models/draft/config.h"
#include "train/data/dataset.h"
#include "train/data/packed_batch.h"

namespace tandem::train {

// A run's batches. One thread at a time reads them, by ascending numbers.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // Empty if there is no end.
  [[nodiscard]] virtual std::optional<int64_t> size() const = 0;
  [[nodiscard]] virtual PackedBatch read(int64_t number) = 0;
};

struct Packing {
  DraftType type = DraftType::eagle3;
  int total_seq_len = 0;  // No sample is longer.
  std::optional<int> epochs;
  double noise = 0;              // The most that is added to each hidden state.
  std::optional<uint64_t> seed;  // Without one, samples keep their order.
};

// Whole samples, shuffled anew in each epoch. `samples` outlive it.
std::unique_ptr<BatchSource> pack_samples(const DatasetInfo& info, std::span<const Sample> samples,
                                          const Packing& packing);

// One document of noise, over and over.
std::unique_ptr<BatchSource> repeat_synthetic(const DraftConfig& config, int total_seq_len,
                                              uint64_t seed);

// The `size` tokens that are most frequent in replies, ascending. Without a size, the fewest
// thousands that make up nearly all of them.
std::vector<TokenId> choose_vocabulary(std::span<const Sample> samples, int vocab_size,
                                       std::optional<int> size);

}  // namespace tandem::train
