#include "bench/load.h"

#include <algorithm>
#include <future>

namespace tandem::bench {

Round play(const Workload& workload, const Prompts& prompts, const Target& target) {
  const auto take_turns = [&](std::span<const TokenId> tokens) {
    const Client client = target();
    std::vector<Answer> answers;
    for (int turn = 1; turn <= workload.turns; ++turn) {
      answers.push_back(
          client(tokens.first(workload.prefix + turn * workload.prompt), workload.output));
    }
    return answers;
  };
  std::vector<std::future<std::vector<Answer>>> clients;
  for (const auto& tokens : prompts) {
    clients.push_back(std::async(std::launch::async, take_turns, std::span(tokens)));
  }
  Round round;
  for (auto& client : clients) std::ranges::move(client.get(), std::back_inserter(round.answers));
  const auto first = std::ranges::min_element(round.answers, {}, &Answer::sent);
  const auto last = std::ranges::max_element(round.answers, {}, &Answer::ended);
  round.seconds = std::chrono::duration<double>(last->ended - first->sent).count();
  return round;
}

}  // namespace tandem::bench
