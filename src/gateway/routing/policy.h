#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "gateway/options.h"
#include "gateway/routing/prefix_memory.h"

namespace tandem::gateway {

// A candidate is what a policy knows of a worker.
struct Candidate {
  uint64_t identity;  // Every gateway gives the worker the same identity.
  PrefixMemory prefixes;
  int load = 0;            // This counts the requests under way.
  uint64_t last_turn = 0;  // This is the number of the choice that last picked the worker.
  bool publishes = false;  // The worker itself reports `prefixes`, so they are not an estimate.
  size_t backlog = 0;      // The worker has this many prompt blocks left to compute.
  bool compared = false;   // `prefixes` has been of use since this was last cleared.
};

// An affinity is what a policy knows of a request.
struct Affinity {
  std::span<const uint64_t> prompt_keys;
  std::string_view routing_key;
};

// Chooses workers.
class Policy {
 public:
  static std::vector<std::string> names();

  Policy(const PolicyOptions& options, uint64_t seed);

  [[nodiscard]] bool needs_prompt_keys() const { return kind_ == Kind::cache_aware; }

  // There is at least one candidate.
  size_t choose(std::span<Candidate* const> candidates, const Affinity& request);

 private:
  enum class Kind : uint8_t { cache_aware, consistent_hashing, power_of_two, random, round_robin };
  using Candidates = std::span<Candidate* const>;

  size_t any(size_t count) { return std::uniform_int_distribution<size_t>(0, count - 1)(random_); }
  size_t apply(Candidates candidates, const Affinity& request);
  size_t better_of_two(Candidates candidates);
  [[nodiscard]] size_t by_estimate(Candidates candidates, std::span<const uint64_t> keys) const;

  PolicyOptions options_;
  Kind kind_;
  std::mt19937_64 random_;
  uint64_t turns_ = 0;
};

}  // namespace tandem::gateway
