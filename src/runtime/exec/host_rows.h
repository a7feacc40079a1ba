#pragma once

#include "runtime/exec/batch.h"
#include "runtime/packs/pack.h"

namespace tandem {

// Lets the host read or write a tensor's rows: in place on a CPU, and otherwise through a staging
// buffer that grows as needed.
class HostRows {
 public:
  explicit HostRows(PackPtr pack) : pack_(std::move(pack)) {}

  // Returns the first `count` rows, which are valid until the next call.
  Rows read(const tandem_tensor& tensor, int count);

  // A written row reaches the tensor by the next send().
  void write(const tandem_tensor& tensor, int row, std::span<const float> values);
  void send(const tandem_tensor& tensor);

 private:
  // Grows the staging buffer to `bytes`, and keeps the rows that wait to be sent.
  float* staging_for(int64_t bytes);

  PackPtr pack_;
  DeviceBuffer copy_;
  int64_t unsent_bytes_ = 0;
};

}  // namespace tandem
