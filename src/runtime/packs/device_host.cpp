#include "runtime/packs/device_host.h"

#include "base/log.h"
#include "runtime/packs/pack_loader.h"

namespace tandem {

DeviceHost::DeviceHost(int threads, const std::optional<std::string>& pack,
                       const std::optional<ProfilerConfig>& profiling, const ProfilerMakers& makers,
                       std::unique_ptr<NumaNodes> nodes)
    : profiler_(make_profiler(profiling, makers)),
      nodes_(std::move(nodes)),
      pool_(threads, nodes_.get()),
      device_{start_packs(pack), &pool_, profiler_.get()} {
  if (profiling && profiling->kind == ProfilerConfig::Kind::cuda &&
      device_.packs.front()->on_cpu()) {
    log::warn("the model runs on the CPU, so the CUDA profile will hold its ranges but no kernel.");
  }
}

DeviceHost::~DeviceHost() {
  try {
    if (profiler_) profiler_->stop();
  } catch (const std::exception& error) {
    log::warn("the profile is lost: {}", error.what());
  }
}

}  // namespace tandem
