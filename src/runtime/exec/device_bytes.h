#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/packs/pack.h"

namespace tandem {

// Some memory that the host may be unable to touch. It owns neither that nor the pack. Any thread
// may copy, while no step writes the same bytes. A copy that fails throws an Error.
class DeviceBytes {
 public:
  // Without a pack it is the host's own memory.
  explicit DeviceBytes(std::span<std::byte> bytes, const Pack* pack = nullptr)
      : bytes_(bytes), remote_(pack != nullptr && !pack->on_cpu() ? pack : nullptr) {}

  [[nodiscard]] size_t size() const { return bytes_.size(); }
  [[nodiscard]] DeviceBytes from(size_t offset) const {
    return DeviceBytes(bytes_.subspan(offset), remote_);
  }

  [[nodiscard]] std::vector<std::byte> copy() const;
  // The bytes themselves on a CPU, and otherwise a copy, which `spare` holds.
  [[nodiscard]] std::span<const std::byte> view(std::vector<std::byte>& spare) const;

  // From its start. A source must not be longer.
  void write(std::span<const std::byte> source) const;
  void write(const DeviceBytes& source) const;
  void write_by(const std::function<void(std::span<std::byte>)>& produce) const;
  void fill(std::byte value) const;

 private:
  std::span<std::byte> bytes_;
  const Pack* remote_;
};

}  // namespace tandem
