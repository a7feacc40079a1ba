#include "runtime/profile/cuda_profiler.h"

#include <utility>

#include "base/error.h"

namespace tandem {

CudaProfiler::CudaProfiler(PackPtr pack, ProfileWindow window)
    : Profiler(std::move(window)), pack_(std::move(pack)) {
  if (pack_->api().profiler_start == nullptr) {
    fail(R"(this {} pack has no profiler. Use a newer one, or "profiler": "trace".)",
         pack_->name());
  }
}

void CudaProfiler::begin_recording() {
  pack_->call("start its profiler", pack_->api().profiler_start);
}

Profiler::Files CudaProfiler::end_recording(const std::string& /*file_prefix*/) {
  end_step();
  pack_->call("stop its profiler", pack_->api().profiler_stop);
  return {};
}

void CudaProfiler::begin_step(std::string label) {
  open_range_ = pack_->api().range_begin(label.c_str());
}

void CudaProfiler::end_step() {
  if (open_range_) pack_->api().range_end(*std::exchange(open_range_, std::nullopt));
}

}  // namespace tandem
