#include "gateway/routing/policy.h"

#include <algorithm>
#include <tuple>

#include "base/hashing.h"
#include "base/mix.h"

namespace tandem::gateway {
namespace {

// These are in the order of Policy::Kind.
constexpr std::string_view kNames[] = {"cache_aware", "consistent_hashing", "power_of_two",
                                       "random", "round_robin"};

template <class Rank>
size_t lowest(std::span<Candidate* const> candidates, const Rank& rank) {
  return std::ranges::min_element(candidates, {}, rank) - candidates.begin();
}

// A worker's cost is the prompt blocks that it would have to compute. The request's own blocks
// count twice, since they also delay other requests and take space in the KV cache.
size_t by_cost(std::span<Candidate* const> candidates, std::span<const uint64_t> keys) {
  constexpr size_t kBlocksForEachRequest = 8;
  return lowest(candidates, [&](const Candidate* each) {
    const size_t missing = keys.size() - each->prefixes.match(keys);
    return std::pair(2 * missing + each->backlog + kBlocksForEachRequest * each->load,
                     each->last_turn);
  });
}

}  // namespace

std::vector<std::string> Policy::names() { return {std::begin(kNames), std::end(kNames)}; }

Policy::Policy(const PolicyOptions& options, uint64_t seed)
    : options_(options),
      kind_(static_cast<Kind>(std::ranges::find(kNames, options.name) - std::begin(kNames))),
      random_(seed) {}

size_t Policy::choose(Candidates candidates, const Affinity& request) {
  const size_t chosen = apply(candidates, request);
  candidates[chosen]->last_turn = ++turns_;
  return chosen;
}

size_t Policy::apply(Candidates candidates, const Affinity& request) {
  if (kind_ == Kind::cache_aware) {
    for (Candidate* each : candidates) each->compared |= candidates.size() > 1;
    return std::ranges::all_of(candidates, &Candidate::publishes)
               ? by_cost(candidates, request.prompt_keys)
               : by_estimate(candidates, request.prompt_keys);
  }
  if (kind_ == Kind::consistent_hashing && !request.routing_key.empty()) {
    // Rendezvous hashing: a worker that comes or goes moves only its own keys.
    const uint64_t key = checksum(bytes_of(request.routing_key));
    return lowest(candidates, [&](const Candidate* each) { return mix(key ^ each->identity); });
  }
  if (kind_ == Kind::power_of_two) return better_of_two(candidates);
  // A counter would fall into step with the requests for other models, and starve some workers.
  if (kind_ == Kind::round_robin) return lowest(candidates, &Candidate::last_turn);
  return any(candidates.size());
}

size_t Policy::better_of_two(Candidates candidates) {
  const size_t count = candidates.size();
  if (count == 1) return 0;
  const size_t first = any(count);
  const size_t second = (first + 1 + any(count - 1)) % count;
  return candidates[second]->load < candidates[first]->load ? second : first;
}

size_t Policy::by_estimate(Candidates candidates, std::span<const uint64_t> keys) const {
  const auto [least, most] = std::ranges::minmax(candidates, {}, &Candidate::load);
  const bool balanced = most->load - least->load <= options_.balance_absolute ||
                        most->load <= options_.balance_relative * least->load;
  const double enough = options_.cache_threshold * static_cast<double>(keys.size());
  return lowest(candidates, [&](const Candidate* each) {
    const auto known = static_cast<double>(balanced ? each->prefixes.match(keys) : 0);
    return std::tuple(known > enough ? -known : 0, each->load, each->last_turn);
  });
}

}  // namespace tandem::gateway
