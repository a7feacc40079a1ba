#pragma once

#include "runtime/exec/batch.h"
#include "runtime/packs/pack.h"

namespace tandem {

// Where the host reads or writes a tensor's rows: in place on a CPU, and otherwise in a copy, which
// grows to the most that it has held.
class HostRows {
 public:
  explicit HostRows(PackPtr pack) : pack_(std::move(pack)) {}

  // The first `count` rows. They last until the next call.
  Rows read(const tandem_tensor& tensor, int count);

  // A row that is written reaches the tensor by the next send().
  void write(const tandem_tensor& tensor, int row, std::span<const float> values);
  void send(const tandem_tensor& tensor);

 private:
  // Keeps the rows that wait to be sent.
  float* room_for(int64_t bytes);

  PackPtr pack_;
  DeviceBuffer copy_;
  int64_t unsent_bytes_ = 0;
};

}  // namespace tandem
