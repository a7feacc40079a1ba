#include "bench/draft_bench.h"

#include <nlohmann/json.hpp>

#include "base/progress_bar.h"

namespace tandem::bench {
namespace {

struct Side {
  Engine& engine;
  std::vector<TokenId> tokens;  // The last answer's tokens.
  double seconds = 0;

  void answer(const GenerationRequest& request) {
    tokens.clear();
    const auto listen = [&](const GeneratedToken& token) { tokens.push_back(token.id); };
    seconds += generate(engine, request, listen).decode_seconds;
  }
};

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

Json by_position(const DraftStats& stats) {
  Json positions = Json::array();
  for (int position = 0; position < kMostDraftTokens && stats.checked[position] > 0; ++position) {
    const auto accepted = static_cast<double>(stats.accepted[position]);
    positions.push_back({{"position", position},
                         {"checked", stats.checked[position]},
                         {"accepted", stats.accepted[position]},
                         {"rate", ratio(accepted, static_cast<double>(stats.checked[position]))}});
  }
  return positions;
}

}  // namespace

Json evaluate_draft(Engine& plain, Engine& drafted, std::span<const train::FilePrompt> prompts,
                    const GenerationRequest& settings) {
  std::array sides{Side{plain, {}}, Side{drafted, {}}};
  double tokens = 0;  // An answer's first token comes from prefill, and does not count.
  ProgressBar bar(0);
  for (size_t index = 0; index < prompts.size(); ++index) {
    GenerationRequest request = settings;
    request.prompt = prompts[index].tokens;
    request.sampling.seed += index;
    // The two sides alternate in going first, so that neither gains from drift in the machine's
    // speed.
    sides[index % 2].answer(request);
    sides[1 - index % 2].answer(request);
    if (sides[0].tokens != sides[1].tokens) {
      fail("the draft changed the answer to line {}, which is a fault in tandem. Please report it.",
           prompts[index].line);
    }
    tokens += static_cast<double>(sides[0].tokens.size() - 1);
    bar.show(static_cast<double>(index + 1) / static_cast<double>(prompts.size()),
             fmt::format("speed-up {:.2f}", ratio(sides[0].seconds, sides[1].seconds)));
  }
  const DraftStats stats = drafted.stats().draft;
  const uint64_t accepted = DraftStats::total(stats.accepted);
  return {
      {"prompts", prompts.size()},
      {"tokens", static_cast<int64_t>(tokens)},
      {"guessed_tokens", DraftStats::total(stats.checked)},
      {"accepted_tokens", accepted},
      {"accepted_branches", stats.accepted_branches},
      {"acceptance_length", ratio(tokens, std::max(1.0, tokens - static_cast<double>(accepted)))},
      {"positions", by_position(stats)},
      {"plain_tokens_per_s", ratio(tokens, sides[0].seconds)},
      {"tokens_per_s", ratio(tokens, sides[1].seconds)},
      {"speedup", ratio(sides[0].seconds, sides[1].seconds)}};
}

std::string describe_draft_result(const Json& result) {
  std::string text = result["positions"].empty() ? "No draft token was worth verifying.\n"
                                                 : "token    checked   accepted\n";
  for (const Json& row : result["positions"]) {
    text += fmt::format("{:>5}{:>11}{:>10.1f}%\n", row["position"].get<int>() + 1,
                        row["checked"].get<int64_t>(), 100 * row["rate"].get<double>());
  }
  const auto number = [&](const char* key) { return result[key].get<double>(); };
  return text + fmt::format(
                    "\nacceptance length  {:.2f} tokens a step, over {} tokens of {} prompts\n"
                    "speed-up           {:.2f} ({:.1f} tokens/s against {:.1f})\n",
                    number("acceptance_length"), number("tokens"), number("prompts"),
                    number("speedup"), number("tokens_per_s"), number("plain_tokens_per_s"));
}

}  // namespace tandem::bench
