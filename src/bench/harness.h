#pragma once

// What every benchmark shares: which steps count, and how they become a result.

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tandem::bench {

using Json = nlohmann::ordered_json;

// Results use the speculators library's layout, and this is its version. We only ever add keys to
// it.
inline constexpr const char* kResultVersion = "1.0";

// One step's metrics, by name. Every step has at least the two named below.
using Step = std::map<std::string, double>;
inline constexpr const char* kStepMs = "step_ms";
inline constexpr const char* kTokensPerSecond = "tokens_per_s";

struct StepCounts {
  int warmup = 1;
  int measured = 5;
};

// Takes steps until it has enough, and returns those after the warm-up. It is an error if `next`
// runs out first.
std::vector<Step> measure_steps(StepCounts counts,
                                const std::function<std::optional<Step>(bool measured)>& next);

struct Aggregate {
  double seconds = 0;
  double tokens = 0;

  [[nodiscard]] double tokens_per_second() const { return seconds > 0 ? tokens / seconds : 0; }
};

// Sums the tokens and the time, so that a slow step weighs as much as it lasted.
Aggregate aggregate(std::span<const Step> steps);

// The counts are added to `config`.
Json make_result(const Json& provenance, Json config, const Json& memory, StepCounts counts,
                 std::span<const Step> steps);

// Returns a line for each of `metrics`, with no final newline.
std::string timing_table(const Json& result, std::span<const char* const> metrics);

// Serialises a result, with a final newline. Text that is not UTF-8 gets U+FFFD.
std::string to_text(const Json& result);

}  // namespace tandem::bench
