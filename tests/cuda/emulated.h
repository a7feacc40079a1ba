#pragma once

#include <algorithm>
#include <cstdlib>

#include "gpu/open_pack.h"
#include "stand_in/stand_in.h"

namespace tandem::testing {

// The CUDA pack on the stand-in's device, with the stand-in in Nsight's place.
inline const PackPtr& emulated_cuda() {
  static const PackPtr pack = [] {
    ::setenv("NVTX_INJECTION64_PATH", TANDEM_CUDA_STAND_IN_FILE, 1);
    return open_pack(TANDEM_EMULATED_CUDA_FILE);
  }();
  return pack;
}

// The stand-in's calls since the last of these was made.
struct CudaCalls {
  [[nodiscard]] int64_t count(std::string_view name) const { return std::ranges::count(all, name); }

  std::vector<std::string> all = stand_in::take_calls();
};

}  // namespace tandem::testing
