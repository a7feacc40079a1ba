#pragma once

#include <memory>
#include <vector>

#include "engine/channel.h"

namespace tandem::testing {

struct Output {
  std::vector<GeneratedToken> prompt;
  std::vector<GeneratedToken> tokens;
  GenerationSummary summary;

  [[nodiscard]] std::vector<TokenId> ids() const {
    std::vector<TokenId> ids;
    ids.reserve(tokens.size());
    for (const GeneratedToken& token : tokens) ids.push_back(token.id);
    return ids;
  }
};

// Returns a request for a miniature. Prompts of one topic start alike.
inline GenerationRequest request_of(int prompt_tokens, std::optional<int64_t> max_tokens,
                                    int topic = 0) {
  GenerationRequest request;
  for (int i = 0; i < prompt_tokens; ++i) request.prompt.push_back((i * 37 + topic) % 251);
  request.sampling.seed = 5;
  request.max_tokens = max_tokens;
  request.logprobs = 2;
  return request;
}

// Starts requests, and leaves their events unread until finish().
class Started {
 public:
  Started(Generator& generator, const std::vector<GenerationRequest>& requests)
      : outputs_(requests.size()),
        generation(generator.start(requests, [this] { bell_.ring(); })) {}

  std::vector<Output> finish() {
    for (size_t ended = 0; ended < outputs_.size();) {
      bell_.wait();
      for (const GenerationEvent& event : generation->take()) {
        Output& output = outputs_[event.index];
        if (const auto* scored = std::get_if<ScoredPrompt>(&event.content)) {
          output.prompt = scored->tokens;
        } else if (const auto* token = std::get_if<GeneratedToken>(&event.content)) {
          output.tokens.push_back(*token);
        } else {
          output.summary = std::get<GenerationSummary>(event.content);
          ++ended;
        }
      }
    }
    return outputs_;
  }

 private:
  Wakeup bell_;
  std::vector<Output> outputs_;

 public:
  std::unique_ptr<Generation> generation;
};

inline Output run_alone(Generator& generator, const GenerationRequest& request) {
  return Started(generator, {request}).finish()[0];
}

}  // namespace tandem::testing
