#pragma once

#include "runtime/exec/op_sequence.h"
#include "runtime/profile/profiler_config.h"

namespace tandem {

// Owns a Device's threads, packs and profiler, for models of any kind.
class DeviceHost {
 public:
  DeviceHost(int threads, const std::optional<std::string>& pack,
             const std::optional<ProfilerConfig>& profiling,
             const ProfilerMakers& makers = built_in_profilers(),
             std::unique_ptr<NumaNodes> nodes = nullptr);
  ~DeviceHost();  // Writes any profile that is being recorded.
  DeviceHost(const DeviceHost&) = delete;
  DeviceHost& operator=(const DeviceHost&) = delete;

  [[nodiscard]] const Device& device() const { return device_; }

 private:
  std::unique_ptr<Profiler> profiler_;
  std::unique_ptr<NumaNodes> nodes_;
  ThreadPool pool_;
  Device device_;
};

}  // namespace tandem
