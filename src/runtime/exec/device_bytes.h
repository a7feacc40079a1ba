#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/packs/pack.h"

namespace tandem {

// A view of memory that the host may be unable to access directly. It owns neither the memory nor
// the pack. Any thread may copy, while no step writes the same bytes. A failed copy throws an
// Error.
class DeviceBytes {
 public:
  // Without a pack, `bytes` is host memory.
  explicit DeviceBytes(std::span<std::byte> bytes, const Pack* pack = nullptr)
      : bytes_(bytes), remote_(pack != nullptr && !pack->on_cpu() ? pack : nullptr) {}

  [[nodiscard]] size_t size() const { return bytes_.size(); }
  [[nodiscard]] DeviceBytes from(size_t offset) const {
    return DeviceBytes(bytes_.subspan(offset), remote_);
  }

  [[nodiscard]] std::vector<std::byte> copy() const;
  // Returns the bytes themselves on a CPU, and otherwise a copy that `spare` holds.
  [[nodiscard]] std::span<const std::byte> view(std::vector<std::byte>& spare) const;

  // These write from the first byte on. A source must not be longer than size().
  void write(std::span<const std::byte> source) const;
  void write(const DeviceBytes& source) const;
  void write_by(const std::function<void(std::span<std::byte>)>& produce) const;
  void fill(std::byte value) const;

 private:
  std::span<std::byte> bytes_;
  const Pack* remote_;
};

}  // namespace tandem
