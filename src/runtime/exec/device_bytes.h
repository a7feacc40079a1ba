#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/packs/pack.h"

namespace tandem {

// The memory that other ranks have at the same offsets as this one. Any thread may call it.
class OtherShares {
 public:
  virtual ~OtherShares() = default;

  [[nodiscard]] virtual int count() const = 0;
  // `all` holds one rank's bytes after another's.
  virtual void read(int64_t offset, std::span<std::byte> all) = 0;
  virtual void write(int64_t offset, std::span<const std::byte> all) = 0;
  virtual void copy(int64_t to, int64_t from, int64_t bytes) = 0;
  virtual void fill(int64_t offset, int64_t bytes, std::byte value) = 0;
};

// A view of memory that the host may be unable to access directly. It owns neither the memory nor
// the pack. Any thread may copy, while no step writes the same bytes. A failed copy throws an
// Error.
class DeviceBytes {
 public:
  // Without a pack, `bytes` is host memory.
  explicit DeviceBytes(std::span<std::byte> bytes, const Pack* pack = nullptr)
      : bytes_(bytes), remote_(pack != nullptr && !pack->on_cpu() ? pack : nullptr) {}

  // Views this rank's `bytes`, which lie at `offset`, followed by those of each other rank. Such a
  // view is written whole, and from() cuts every rank's share.
  DeviceBytes(std::span<std::byte> bytes, OtherShares& others, int64_t offset)
      : bytes_(bytes), others_(&others), offset_(offset) {}

  [[nodiscard]] size_t size() const {
    return bytes_.size() * (others_ == nullptr ? 1 : 1 + others_->count());
  }
  [[nodiscard]] DeviceBytes from(size_t offset) const {
    DeviceBytes rest = *this;
    rest.bytes_ = bytes_.subspan(offset);
    rest.offset_ += static_cast<int64_t>(offset);
    return rest;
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
  [[nodiscard]] bool is_plain() const { return remote_ == nullptr && others_ == nullptr; }

  std::span<std::byte> bytes_;
  const Pack* remote_ = nullptr;
  OtherShares* others_ = nullptr;
  int64_t offset_ = 0;
};

}  // namespace tandem
