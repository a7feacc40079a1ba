#pragma once

#include <mutex>
#include <set>
#include <string>

#include "base/error.h"
#include "base/log.h"

namespace tandem::hub {

// Logs why something that looks like a model is not listed. It does so once, however often the disk
// is scanned.
inline void note_left_out(const std::string& name, std::string_view cause) {
  static std::mutex mutex;
  static std::set<std::string> noted;
  const std::lock_guard lock(mutex);
  if (noted.insert(name).second) log::info("leaving out {}: {}", printable(name, 300), cause);
}

}  // namespace tandem::hub
