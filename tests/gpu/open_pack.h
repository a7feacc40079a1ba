#pragma once

#include "base/error.h"
#include "runtime/packs/pack_report.h"

namespace tandem::testing {

// With the checks that the program makes at its start.
inline PackPtr open_pack(const char* file) {
  const std::string stem = std::filesystem::path(file).stem();
  const std::string name = stem.substr(stem.rfind("pack-") + 5);
  const PackReport report = load_pack(name.starts_with("cuda") ? "cuda" : name, file);
  if (!report.pack) fail("the pack is {}: {}", state_name(report.state), report.reason);
  return report.pack;
}

}  // namespace tandem::testing
