#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "runtime/packs/pack_loader.h"

namespace tandem::testing {

// Returns the portable pack, and then each vector pack of this build that the CPU can run.
inline const PackList& usable_packs() {
  static const PackList packs = [] {
    PackList found{portable_pack()};
    std::istringstream files(TANDEM_PACK_FILES);
    for (std::string file; std::getline(files, file, ':');) {
      const std::string stem = std::filesystem::path(file).stem();
      const PackReport report = load_pack(stem.substr(stem.find("pack-") + 5), file);
      if (report.state == PackState::unsupported) continue;
      if (!report.pack) throw std::runtime_error(file + ": " + report.reason);
      found.push_back(report.pack);
    }
    return found;
  }();
  return packs;
}

// Returns the portable pack under numerics of its own, so that it gets the formats that a GPU does.
inline PackPtr unrotated_pack() {
  tandem_pack table = portable_pack()->api();
  table.numerics = "unrotated";
  return std::make_shared<Pack>(table, nullptr);
}

inline PackPtr fastest_pack() {
  PackPtr best = portable_pack();
  for (const PackPtr& pack : usable_packs()) {
    if (pack->api().priority > best->api().priority) best = pack;
  }
  return best;
}

}  // namespace tandem::testing
