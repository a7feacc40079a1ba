#pragma once

#include "bench/race.h"
#include "cli/command.h"

namespace tandem::cli {

// The flags of the benchmarks that play workloads.
class BenchFlags {
 public:
  void declare(Flags& flags);

  // Throws for a bad value, and for an output file that could not be written after the long wait.
  [[nodiscard]] bench::RaceOptions options() const;

  // Writes the file if one was named, and prints `tables` or the JSON.
  void report(const bench::Json& result, const std::string& tables) const;

 private:
  std::vector<std::string> workloads_;
  std::optional<int64_t> rounds_;
  std::optional<int64_t> warmup_;
  std::optional<int64_t> seed_;
  std::optional<std::string> note_;
  std::optional<std::string> output_;
  bool json_ = false;
};

}  // namespace tandem::cli
