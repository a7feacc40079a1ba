#include "runtime/exec/host_rows.h"

#include <algorithm>
#include <utility>

namespace tandem {

float* HostRows::staging_for(int64_t bytes) {
  if (bytes > copy_.size()) {
    DeviceBuffer larger = DeviceBuffer::on_host(pack_, std::max(bytes, 2 * copy_.size()));
    std::copy_n(copy_.data(), unsent_bytes_, larger.data());
    copy_ = std::move(larger);
  }
  return reinterpret_cast<float*>(copy_.data());
}

Rows HostRows::read(const tandem_tensor& tensor, int count) {
  const int64_t width = tensor.shape[tensor.rank - 1];
  Rows rows{static_cast<const float*>(tensor.data), count, width, padded_width(width)};
  if (pack_->on_cpu()) return rows;
  const int64_t bytes = count * rows.stride * int64_t{sizeof(float)};
  rows.data = staging_for(bytes);
  pack_->download(copy_.bytes().first(bytes), tensor.data);
  return rows;
}

void HostRows::write(const tandem_tensor& tensor, int row, std::span<const float> values) {
  const int64_t stride = padded_width(std::ssize(values));
  auto* rows = static_cast<float*>(tensor.data);
  if (!pack_->on_cpu()) {
    const int64_t end = (row + 1) * stride * int64_t{sizeof(float)};
    rows = staging_for(end);
    unsent_bytes_ = std::max(unsent_bytes_, end);
  }
  float* start = rows + row * stride;
  std::fill(std::ranges::copy(values, start).out, start + stride, 0.0F);
}

void HostRows::send(const tandem_tensor& tensor) {
  pack_->upload(tensor.data, copy_.bytes().first(std::exchange(unsent_bytes_, 0)));
}

}  // namespace tandem
