#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/hashing.h"
#include "formats/placement.h"
#include "tandem/kernel_pack.h"

namespace tandem {

// A loaded matrix that LoRA adapters can add to.
struct AdapterSlot {
  Placement place;
  const tandem_weight* weight;
  std::vector<int32_t> column_order;  // See Weight. It is empty if the columns are the file's.
};

// What an adapter adds to one slot's product: b * (a * input).
struct LowRank {
  int rank = 0;          // If 0, it adds nothing.
  std::vector<float> a;  // [rank][columns]
  std::vector<float> b;  // [rows][rank]
};

// A LoRA adapter, in the form that packs read for one loaded model. It has eight bits a value where
// the model's weight is quantised.
class Adapter {
 public:
  Adapter(std::span<const AdapterSlot> slots,
          const std::function<LowRank(const AdapterSlot&)>& read);
  Adapter(const Adapter&) = delete;
  Adapter& operator=(const Adapter&) = delete;

  [[nodiscard]] const tandem_low_rank* table() const { return table_.data(); }
  // Identifies its content. Returns the key that `base` becomes with this adapter.
  [[nodiscard]] Digest applied_to(const Digest& base) const {
    return sha256({bytes_of(base), bytes_of(digest_)});
  }
  [[nodiscard]] uint64_t bytes() const { return bytes_; }

 private:
  const void* add_strips(std::span<const float> matrix, int64_t inputs, int64_t strips,
                         uint32_t type);

  std::vector<tandem_low_rank> table_;
  std::vector<std::vector<std::byte>> matrices_;
  Digest digest_{};
  uint64_t bytes_ = 0;
};

}  // namespace tandem
