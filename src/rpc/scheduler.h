#pragma once

// Both ends of scheduler.proto use these helpers for its messages.

#include <scheduler.pb.h>

#include <span>
#include <string_view>
#include <vector>

#include "engine/generator.h"
#include "rpc/methods.h"

namespace tandem::rpc {

namespace wire = sglang::grpc::scheduler;

// A malformed message is thrown as a `Kind`.
template <class Message, class Kind = Error>
Message parse(std::string_view bytes) {
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    fail<Kind>("The message is no {}. Check the .proto file, and that its strings are UTF-8.",
               Message::descriptor()->name());
  }
  return message;
}

void add_logprobs(const GeneratedToken& token, wire::OutputLogProbs& out);
// Writes the scores from position `first` on. `opening` is the prompt's first token, which has no
// score.
void write_scores(TokenId opening, const ScoredPrompt& scores, size_t first,
                  wire::InputLogProbs& out);

// These throw an Error if a message's lists do not match.
std::vector<GeneratedToken> read_tokens(const wire::GenerateStreamChunk& chunk, bool with_logprobs);
ScoredPrompt read_scores(const wire::InputLogProbs& scores, size_t prompt_tokens);

}  // namespace tandem::rpc
