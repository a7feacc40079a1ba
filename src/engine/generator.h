#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/token.h"
#include "engine/sampling/sampling.h"

namespace tandem {

namespace grammar {
struct Constraint;
}

// One answer to one prompt.
struct GenerationRequest {
  std::vector<TokenId> prompt;
  Sampling sampling;
  std::optional<int64_t> max_tokens;  // The context is a limit too. 0 only computes the prompt.
  int64_t min_tokens = 0;             // No end token is drawn until there are this many.
  std::vector<TokenId> end_tokens;    // The one that ends the output is yielded as its last.
  std::optional<int> logprobs;        // Asks for them, with this many alternatives each.
  bool score_prompt = false;          // Asks for a ScoredPrompt.
  std::string cache_salt;             // Only requests with the same salt share state.
  // If a draw breaks it, the token is drawn again among those that do not. The answer ends, as
  // FinishReason::stop, as soon as nothing can follow.
  std::shared_ptr<const grammar::Constraint> constraint;
  // The start of the answer, from an earlier try. It is yielded at once, without log-probabilities,
  // and computed as a prompt is.
  std::vector<TokenId> resumed;
  // A router's names for ever longer starts of the prompt, evenly spaced. See Engine::held_keys.
  std::vector<uint64_t> prompt_keys;
  uint64_t publisher = 0;  // Those names are listed only for this one.
};

// Log-probabilities are the model's own, before any sampling setting.
struct Alternative {
  TokenId id;
  float logprob;

  bool operator==(const Alternative&) const = default;
};

struct GeneratedToken {
  TokenId id = 0;
  float logprob = 0;                      // 0 unless it was asked for.
  std::vector<Alternative> alternatives;  // The likeliest tokens, best first.

  bool operator==(const GeneratedToken&) const = default;
};

// Every token of the prompt but the first, with its log-probability.
struct ScoredPrompt {
  std::vector<GeneratedToken> tokens;
};

enum class FinishReason : uint8_t { stop, length, cancelled, error };

constexpr std::string_view finish_reason_name(FinishReason reason) {
  if (reason == FinishReason::stop) return "stop";
  if (reason == FinishReason::length) return "length";
  return reason == FinishReason::cancelled ? "cancelled" : "error";
}

struct GenerationSummary {
  FinishReason finish_reason = FinishReason::length;
  std::string error;              // With FinishReason::error.
  bool request_at_fault = false;  // The same request would fail on any healthy engine.
  int prompt_tokens = 0;
  int cached_tokens = 0;  // Of the prompt, which did not have to be computed.
  int output_tokens = 0;
  double queue_seconds = 0;    // Until the first step that worked on it.
  double prefill_seconds = 0;  // From there to the first token.
  double decode_seconds = 0;   // From the first token to the last.

  // Throws the error, if there is one: as a RequestError if the request is at fault.
  void check() const;
};

// Each request yields its ScoredPrompt if it asked for one, then its tokens, then one summary.
struct GenerationEvent {
  int index;  // Of the request, among those that were started together.
  std::variant<ScoredPrompt, GeneratedToken, GenerationSummary> content;
};

// The prompt leaves no room for an answer.
class ContextError : public RequestError {
 public:
  using RequestError::RequestError;
};

// Requests under way. Destroying it cancels them, within a step. Any thread may call it, and it may
// outlive its generator.
class Generation {
 public:
  virtual ~Generation() = default;

  // The events since the last call. Never waits. A reader that falls far behind pauses its own
  // requests and no others.
  virtual std::vector<GenerationEvent> take() = 0;

  // Ends one request as FinishReason::stop. Tokens that were already drawn may precede its summary.
  virtual void stop(int index) = 0;
};

// Token ids in, tokens out. Front ends know nothing else of what runs the model.
class Generator {
 public:
  virtual ~Generator() = default;

  // Starts all of the requests, or throws a RequestError or a BusyError and starts none. Any thread
  // may call it.
  //
  // `wake` says that events have arrived since the last take(). It is called on another thread,
  // perhaps before this returns, and never after the Generation is destroyed. It must be quick, and
  // must not call or destroy the Generation.
  virtual std::unique_ptr<Generation> start(std::vector<GenerationRequest> requests,
                                            std::function<void()> wake) = 0;
};

// Runs one request to its end, and passes each token to `listen` on the caller's thread. A failure
// is thrown. `cancelled` may be set by a signal handler.
GenerationSummary generate(Generator& generator, GenerationRequest request,
                           const std::function<void(const GeneratedToken&)>& listen,
                           const std::atomic<bool>* cancelled = nullptr);

}  // namespace tandem
