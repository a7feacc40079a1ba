#pragma once

#include "bench/race.h"
#include "cli/command.h"

namespace tandem::cli {

inline constexpr int kMostRounds = 10'000;

// The flags that say where a benchmark's result goes.
class ResultFlags {
 public:
  void declare(Flags& flags);

  // Throws if the output file cannot be written, so that a long run is not wasted.
  void check() const;

  // Writes the file if one was named, and prints `tables` or the JSON.
  void report(const bench::Json& result, const std::string& tables) const;

 private:
  std::optional<std::string> output_;
  bool json_ = false;
};

// The flags of the benchmarks that play workloads.
class BenchFlags : public ResultFlags {
 public:
  void declare(Flags& flags);

  // Throws for a bad value, and as check() does.
  [[nodiscard]] bench::RaceOptions options() const;

 private:
  std::vector<std::string> workloads_;
  std::optional<int64_t> rounds_;
  std::optional<int64_t> warmup_;
  std::optional<int64_t> seed_;
  std::optional<std::string> note_;
};

}  // namespace tandem::cli
