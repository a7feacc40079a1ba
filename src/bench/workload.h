#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace tandem::bench {

// A workload is a number of clients that start together, and each take some turns. A turn's prompt
// is the previous turn's, or at first the shared prefix, followed by `prompt` new tokens.
struct Workload {
  std::string name;
  int clients = 1;
  int turns = 1;
  int prefix = 0;
  int prompt = 0;
  int output = 0;

  // With one output token, the workload measures prefill speed.
  [[nodiscard]] bool measures_prompts() const { return output == 1; }
  [[nodiscard]] int64_t measured_tokens() const;
  [[nodiscard]] int longest_prompt() const { return prefix + turns * prompt; }
  [[nodiscard]] std::string describe() const;  // The text is what parse_workload() reads.
};

// Parses "NAME" or "NAME:key=value,...". A known name supplies the defaults. Invalid text is a
// UsageError.
Workload parse_workload(std::string_view text);
std::string known_workloads();

// Each client's longest prompt, of random ids below `vocabulary`.
using Prompts = std::vector<std::vector<TokenId>>;
Prompts draw_prompts(const Workload& workload, int vocabulary, std::mt19937_64& random);

}  // namespace tandem::bench
