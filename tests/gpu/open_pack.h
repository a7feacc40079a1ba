#pragma once

#include "base/error.h"
#include "runtime/packs/pack_report.h"

namespace tandem::testing {

// With the checks that the program makes at its start.
inline PackPtr open_cuda_pack(const char* file) {
  const PackReport report = load_pack("cuda", file);
  if (!report.pack) fail("the pack is {}: {}", state_name(report.state), report.reason);
  return report.pack;
}

}  // namespace tandem::testing
