#include "runtime/exec/device_bytes.h"

#include <algorithm>

namespace tandem {

std::vector<std::byte> DeviceBytes::copy() const {
  if (remote_ == nullptr) return {bytes_.begin(), bytes_.end()};
  return remote_->download(bytes_.data(), std::ssize(bytes_));
}

std::span<const std::byte> DeviceBytes::view(std::vector<std::byte>& spare) const {
  if (remote_ == nullptr) return bytes_;
  spare.resize(size());
  remote_->download(spare, bytes_.data());
  return spare;
}

void DeviceBytes::write(std::span<const std::byte> source) const {
  if (remote_ == nullptr) {
    std::ranges::copy(source, bytes_.begin());
  } else {
    remote_->upload(bytes_.data(), source);
  }
}

void DeviceBytes::write(const DeviceBytes& source) const {
  std::vector<std::byte> spare;
  write(source.view(spare));
}

void DeviceBytes::write_by(const std::function<void(std::span<std::byte>)>& produce) const {
  if (remote_ == nullptr) {
    produce(bytes_);
    return;
  }
  std::vector<std::byte> staged(size());
  produce(staged);
  write(staged);
}

void DeviceBytes::fill(std::byte value) const {
  write_by([&](std::span<std::byte> bytes) { std::ranges::fill(bytes, value); });
}

}  // namespace tandem
