#pragma once

namespace tandem::bench {

struct Commit {
  const char* sha;  // "unknown" without one.
  bool modified;    // The program's sources differed from it.
};

// What this program was built from. The build writes it.
extern const Commit kCommit;

}  // namespace tandem::bench
