#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tandem/kernel_pack.h"

namespace tandem {

constexpr int64_t round_up(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

// Returns how many values a row of `width` takes in a tensor.
constexpr int64_t padded_width(int64_t width) { return round_up(width, TANDEM_BLOCK); }

// Returns a zeroed struct of the ABI, with its size field set.
template <class Struct>
Struct abi_struct() {
  Struct value{};
  value.size = sizeof value;
  return value;
}

// Returns the message, even if the pack left it unterminated.
std::string_view message_of(const tandem_error& error);

// A loaded kernel pack.
class Pack {
 public:
  // Functions past the end of an older pack's table become null. `library` is kept open.
  Pack(const tandem_pack& table, std::shared_ptr<void> library);

  [[nodiscard]] const tandem_pack& api() const { return api_; }
  [[nodiscard]] std::string_view name() const { return api_.name; }
  // On a CPU, the host can access the pack's memory, and a run is complete when it returns.
  [[nodiscard]] bool on_cpu() const { return api_.device == TANDEM_DEVICE_CPU; }
  // Only a pack with the standard numerics is sure to offer the rotated formats.
  [[nodiscard]] bool is_standard() const {
    return api_.numerics == std::string_view(TANDEM_CPU_NUMERICS);
  }
  // Returns nothing if the pack has no device to describe, as on a CPU.
  [[nodiscard]] std::optional<tandem_device_info> describe_device() const;

  // Throws the pack's own message unless `status` is TANDEM_OK.
  void check(int status, const tandem_error& error, std::string_view action) const;
  // Calls one of the pack's functions whose last argument is an error, and checks its status.
  template <class Function, class... Arguments>
  void call(std::string_view action, Function* function, Arguments... arguments) const {
    auto error = abi_struct<tandem_error>();
    check(function(arguments..., &error), error, action);
  }

  // Waits for the runs that are queued, and throws if one failed.
  void synchronize() const;
  // Returns true if the device fails even when idle. CUDA never recovers from a kernel's fault.
  [[nodiscard]] bool is_lost() const { return lost_; }

  void upload(void* device, std::span<const std::byte> host) const;
  void download(std::span<std::byte> host, const void* device) const;
  [[nodiscard]] std::vector<std::byte> download(const void* device, int64_t bytes) const;

  // Returns how many ops the pack has run.
  [[nodiscard]] uint64_t ops_run() const { return ops_run_.load(std::memory_order_relaxed); }
  void count_ops(uint64_t count) const { ops_run_.fetch_add(count, std::memory_order_relaxed); }

 private:
  std::shared_ptr<void> library_;
  tandem_pack api_{};
  mutable std::atomic<uint64_t> ops_run_ = 0;
  mutable std::atomic<bool> lost_ = false;
};

using PackPtr = std::shared_ptr<const Pack>;

// Packs of one device and numerics, best first. Memory comes from the first, and each op goes to
// the first that offers it.
using PackList = std::vector<PackPtr>;

// Returns the pack that is linked into the program.
PackPtr portable_pack();

// Memory on a pack's device. On a CPU, a large buffer takes memory only where it is touched.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  DeviceBuffer(PackPtr pack, int64_t bytes);
  // Allocates host memory instead, of the kind that the pack copies fastest.
  static DeviceBuffer on_host(PackPtr pack, int64_t bytes);

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] int64_t size() const { return data_ ? data_.get_deleter().bytes : 0; }
  [[nodiscard]] std::span<std::byte> bytes() const { return {data(), static_cast<size_t>(size())}; }

 private:
  struct Release {
    PackPtr pack;
    void (*release)(void* buffer, int64_t bytes);
    int64_t bytes;
    void operator()(std::byte* data) const { release(data, bytes); }
  };

  void allocate(Release release, decltype(tandem_pack::allocate) function);

  std::unique_ptr<std::byte, Release> data_{nullptr, Release{nullptr, nullptr, 0}};
};

}  // namespace tandem
