#include "rpc/scheduler.h"

#include <cmath>

namespace tandem::rpc {
namespace {

using TopLists = google::protobuf::RepeatedPtrField<wire::TopLogProbs>;

void write_alternatives(const GeneratedToken& token, wire::TopLogProbs& out) {
  for (const auto& [id, logprob] : token.alternatives) {
    out.add_token_ids(id);
    out.add_values(logprob);
  }
}

void require(bool sound) {
  if (!sound) fail("it sent malformed log-probabilities");
}

float checked(float logprob) {
  require(!std::isnan(logprob) && logprob < 1);
  return logprob;
}

// Where no alternative was asked for, there may be no lists.
std::vector<Alternative> read_alternatives(const TopLists& lists, int index) {
  std::vector<Alternative> alternatives;
  if (index >= lists.size()) return alternatives;
  const wire::TopLogProbs& top = lists[index];
  require(top.values_size() == top.token_ids_size());
  for (int i = 0; i < top.values_size(); ++i) {
    alternatives.push_back({static_cast<TokenId>(top.token_ids(i)), checked(top.values(i))});
  }
  return alternatives;
}

}  // namespace

void add_logprobs(const GeneratedToken& token, wire::OutputLogProbs& out) {
  out.add_token_ids(token.id);
  out.add_token_logprobs(token.logprob);
  write_alternatives(token, *out.add_top_logprobs());
}

void write_scores(TokenId opening, const ScoredPrompt& scores, size_t first,
                  wire::InputLogProbs& out) {
  for (size_t position = first; position <= scores.tokens.size(); ++position) {
    wire::InputLogProbs::Entry& entry = *out.add_token_logprobs();
    wire::TopLogProbs& top = *out.add_top_logprobs();
    out.add_token_ids(position == 0 ? opening : scores.tokens[position - 1].id);
    if (position == 0) continue;
    entry.set_value(scores.tokens[position - 1].logprob);
    write_alternatives(scores.tokens[position - 1], top);
  }
}

std::vector<GeneratedToken> read_tokens(const wire::GenerateStreamChunk& chunk,
                                        bool with_logprobs) {
  const wire::OutputLogProbs& logprobs = chunk.output_logprobs();
  require(!with_logprobs || logprobs.token_logprobs_size() == chunk.token_ids_size());
  std::vector<GeneratedToken> tokens(chunk.token_ids_size());
  for (int i = 0; i < chunk.token_ids_size(); ++i) {
    tokens[i].id = static_cast<TokenId>(chunk.token_ids(i));
    if (!with_logprobs) continue;
    tokens[i].logprob = checked(logprobs.token_logprobs(i));
    tokens[i].alternatives = read_alternatives(logprobs.top_logprobs(), i);
  }
  return tokens;
}

ScoredPrompt read_scores(const wire::InputLogProbs& scores, size_t prompt_tokens) {
  require(std::cmp_equal(scores.token_ids_size(), prompt_tokens) &&
          scores.token_logprobs_size() == scores.token_ids_size());
  ScoredPrompt scored;
  for (int i = 1; i < scores.token_ids_size(); ++i) {
    scored.tokens.push_back({static_cast<TokenId>(scores.token_ids(i)),
                             checked(scores.token_logprobs(i).value()),
                             read_alternatives(scores.top_logprobs(), i)});
  }
  return scored;
}

}  // namespace tandem::rpc
