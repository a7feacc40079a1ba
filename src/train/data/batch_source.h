#pragma once

#include <memory>
#include <optional>

#include "models/draft/config.h"
#include "train/data/dataset.h"
#include "train/data/packed_batch.h"

namespace tandem::train {

// A run's batches. One thread at a time reads them, in ascending order.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // Returns nothing if the batches never end.
  [[nodiscard]] virtual std::optional<int64_t> size() const = 0;
  [[nodiscard]] virtual PackedBatch read(int64_t number) = 0;
};

struct Packing {
  DraftType type = DraftType::eagle3;
  int total_seq_len = 0;  // No sample is longer.
  std::optional<int> epochs;
  double noise = 0;              // The largest noise that is added to a hidden state.
  std::optional<uint64_t> seed;  // Without one, samples keep their order.
};

// Packs whole samples into batches, shuffled again in each epoch. `samples` must outlive the
// result.
std::unique_ptr<BatchSource> pack_samples(const DatasetInfo& info, std::span<const Sample> samples,
                                          const Packing& packing);

// Repeats one document of random data for ever.
std::unique_ptr<BatchSource> repeat_synthetic(const DraftConfig& config, int total_seq_len,
                                              uint64_t seed);

// Returns the `size` tokens that are most frequent in replies, in ascending order. Without a size,
// it takes the fewest thousands that cover nearly all the replies.
std::vector<TokenId> choose_vocabulary(std::span<const Sample> samples, int vocab_size,
                                       std::optional<int> size);

}  // namespace tandem::train
