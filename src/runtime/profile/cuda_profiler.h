#pragma once

#include <optional>

#include "runtime/packs/pack.h"
#include "runtime/profile/profiler.h"

namespace tandem {

// Opens and closes the window that Nsight records, and names each step in it with an NVTX range.
// It writes no file, and leaves steps as they are, graphs included.
class CudaProfiler final : public Profiler {
 public:
  // Throws an Error if the pack has no profiler.
  CudaProfiler(PackPtr pack, ProfileWindow window);

  [[nodiscard]] bool times_ops() const override { return false; }

 private:
  void begin_recording() override;
  Files end_recording(const std::string& file_prefix) override;
  void begin_step(std::string label) override;
  void end_step() override;

  PackPtr pack_;
  std::optional<uint64_t> open_range_;
};

}  // namespace tandem
