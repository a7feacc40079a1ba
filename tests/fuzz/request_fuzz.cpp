// Sends the input to every route that takes a body. Where it makes a call, its bytes are then the
// script of the generation.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string_view>

#include "api/openai/completions.h"
#include "api/scripted.h"
#include "fuzz/request_checks.h"
#include "serving/errors.h"

namespace {

using namespace tandem;
using namespace tandem::fuzz;

// Larger calls take long and reach nothing new.
constexpr size_t kMostAnswers = 8;
constexpr size_t kMostTokens = 48;

void require_stream(std::string_view stream) {
  constexpr std::string_view kData = "data: ";
  while (stream != "data: [DONE]\n\n") {
    const size_t end = stream.find("\n\n");
    require(stream.starts_with(kData) && end != std::string_view::npos);
    require_json_object(stream.substr(kData.size(), end - kData.size()));
    stream.remove_prefix(end + 2);
  }
}

// Mostly the byte itself, so that stop strings of the body come up. Otherwise a stray byte, an
// added token, or an id beyond the vocabulary. Log-probabilities have any bits.
GeneratedToken token_for(uint8_t byte, const GenerationRequest& request) {
  const TokenId id = byte == ':' ? 0xE2 : byte < 12 ? testing::kBos + byte : byte;
  GeneratedToken token{id, std::bit_cast<float>(byte * 0x01010101U), {}};
  for (int i = 0; i < request.logprobs.value_or(0); ++i) {
    token.alternatives.push_back({(id + 13 * i) % 270, token.logprob});
  }
  return token;
}

void drive(const api::Call& call, std::string_view script) {
  require(!call.requests.empty());
  if (call.requests.size() > kMostAnswers) return;
  script.remove_prefix(script.size() - std::min(script.size(), kMostTokens));
  testing::ScriptedGeneration generation;
  std::string sent;
  for (int index = 0; index < std::ssize(call.requests); ++index) {
    const GenerationRequest& request = call.requests[index];
    require(!request.prompt.empty() && !call.reply->done());
    request.sampling.check();
    if (request.score_prompt) {
      ScoredPrompt scores;
      for (const TokenId id : std::span(request.prompt).subspan(1)) {
        scores.tokens.push_back({id, -1, {}});
      }
      generation.events.push_back({index, std::move(scores)});
    }
    for (const uint8_t byte : script) {
      generation.events.push_back({index, token_for(byte, request)});
      if (byte % 4 == 0) sent += call.reply->advance(generation);
    }
    generation.end(index, FinishReason::length);
  }
  sent += call.reply->advance(generation);
  require(call.reply->done());
  if (call.stream) {
    require_stream(sent);
  } else {
    require_json_object(sent);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace openai = api::openai;
  static const api::ServedModel kModel = testing::tiny_served_model();
  const std::string_view body(reinterpret_cast<const char*>(data), size);
  const auto generate = [&](const api::Call& call) { drive(call, body); };
  attempt([&] { return openai::chat_completion(body, kModel, "id"); }, generate);
  attempt([&] { return openai::completion(body, kModel, "id"); }, generate);
  attempt([&] { return openai::tokenize(body, kModel); }, require_json_object);
  attempt([&] { return openai::detokenize(body, kModel); }, require_json_object);
  return 0;
}
