#include "runtime/exec/device_bytes.h"

#include <algorithm>

namespace tandem {

std::vector<std::byte> DeviceBytes::copy() const {
  if (is_plain()) return {bytes_.begin(), bytes_.end()};
  std::vector<std::byte> bytes;
  static_cast<void>(view(bytes));
  return bytes;
}

std::span<const std::byte> DeviceBytes::view(std::vector<std::byte>& spare) const {
  if (is_plain()) return bytes_;
  spare.resize(size());
  if (remote_ != nullptr) {
    remote_->download(spare, bytes_.data());
  } else {
    std::ranges::copy(bytes_, spare.begin());
    others_->read(offset_, std::span(spare).subspan(bytes_.size()));
  }
  return spare;
}

void DeviceBytes::write(std::span<const std::byte> source) const {
  if (remote_ != nullptr) {
    remote_->upload(bytes_.data(), source);
    return;
  }
  if (others_ != nullptr) {
    others_->write(offset_, source.subspan(bytes_.size()));
    source = source.first(bytes_.size());
  }
  std::ranges::copy(source, bytes_.begin());
}

void DeviceBytes::write(const DeviceBytes& source) const {
  if (others_ != nullptr) {
    others_->copy(offset_, source.offset_, std::ssize(source.bytes_));
    std::ranges::copy(source.bytes_, bytes_.begin());
    return;
  }
  std::vector<std::byte> spare;
  write(source.view(spare));
}

void DeviceBytes::write_by(const std::function<void(std::span<std::byte>)>& produce) const {
  if (is_plain()) {
    produce(bytes_);
    return;
  }
  std::vector<std::byte> staged(size());
  produce(staged);
  write(staged);
}

void DeviceBytes::fill(std::byte value) const {
  if (others_ != nullptr) {
    others_->fill(offset_, std::ssize(bytes_), value);
    std::ranges::fill(bytes_, value);
    return;
  }
  write_by([&](std::span<std::byte> bytes) { std::ranges::fill(bytes, value); });
}

}  // namespace tandem
