#pragma once

// Runs a workload against anything that completes prompts.

#include <chrono>
#include <functional>
#include <span>

#include "bench/workload.h"

namespace tandem::bench {

using Clock = std::chrono::steady_clock;

inline double milliseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

struct Answer {
  Clock::time_point sent;
  std::vector<Clock::time_point> arrivals;  // When each token, or each chunk of tokens, arrived.
  Clock::time_point ended;
  int prompt_tokens = 0;
  int cached_tokens = 0;
};

// A client generates exactly `output_tokens` greedy tokens, or throws.
using Client = std::function<Answer(std::span<const TokenId> prompt, int output_tokens)>;
// A target makes clients, each of which one thread then uses.
using Target = std::function<Client()>;

struct Round {
  double seconds = 0;  // From the first request to the last answer's end.
  std::vector<Answer> answers;
  double cpu_seconds = 0;  // The target's CPU time, if it is known.
};

// Runs each client on a thread of its own, and rethrows the first failure.
Round play(const Workload& workload, const Prompts& prompts, const Target& target);

}  // namespace tandem::bench
