#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace tandem::bench {

// Clients that start together and each take some turns. A turn's prompt is the one before it, or
// the prefix that all share, and then `prompt` new tokens.
struct Workload {
  std::string name;
  int clients = 1;
  int turns = 1;
  int prefix = 0;
  int prompt = 0;
  int output = 0;

  // With one token out, it is the prompt's speed that is measured.
  [[nodiscard]] bool measures_prompts() const { return output == 1; }
  [[nodiscard]] int64_t measured_tokens() const;
  [[nodiscard]] int longest_prompt() const { return prefix + turns * prompt; }
  [[nodiscard]] std::string describe() const;  // As parse_workload reads it.
};

// "NAME" or "NAME:key=value,...". A known name supplies the defaults. Throws a UsageError.
Workload parse_workload(std::string_view text);
std::string known_workloads();

// Each client's longest prompt, of random ids below `vocabulary`.
using Prompts = std::vector<std::vector<TokenId>>;
Prompts draw_prompts(const Workload& workload, int vocabulary, std::mt19937_64& random);

}  // namespace tandem::bench
