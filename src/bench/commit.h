#pragma once

namespace tandem::bench {

struct Commit {
  const char* sha;  // It is "unknown" if the build had no commit.
  bool modified;    // True if the sources differed from that commit.
};

// The commit that this program was built from. The build generates its definition.
extern const Commit kCommit;

}  // namespace tandem::bench
