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
#include "base/fair_share.h"
#include "base/token.h"
#include "engine/sampling/sampling.h"
#include "vision/prompt_image.h"

namespace tandem {

class Adapter;

namespace grammar {
struct Constraint;
}

// Asks for one answer to one prompt.
struct GenerationRequest {
  std::vector<TokenId> prompt;
  std::vector<vision::PromptImage> images;  // These are in the order of their positions.
  Sampling sampling;
  std::optional<int64_t> max_tokens;  // The context also limits it. 0 only computes the prompt.
  int64_t min_tokens = 0;  // No end token is sampled until the output has this many tokens.
  std::vector<TokenId> end_tokens;  // The end token is yielded too, as the output's last.
  std::optional<int> logprobs;      // Asks for log-probabilities, with this many alternatives each.
  bool score_prompt = false;        // Asks for a ScoredPrompt.
  std::string cache_salt;           // Only requests with the same salt share state.
  std::shared_ptr<const Adapter> adapter;  // See Engine::load_adapter.
  bool reports_progress = false;  // Asks for a PromptProgress after each step of the prompt.
  // If a sampled token breaks the constraint, another is sampled from the allowed tokens. The
  // answer ends with FinishReason::stop as soon as nothing can follow.
  std::shared_ptr<const grammar::Constraint> constraint;
  // Holds the start of the answer from an earlier attempt. These tokens are yielded at once,
  // without log-probabilities, and are prefilled like the prompt.
  std::vector<TokenId> resumed;
  // A gateway's keys for ever longer prefixes of the prompt, evenly spaced. See Engine::held_keys.
  std::vector<uint64_t> prompt_keys;
  uint64_t publisher = 0;  // held_keys() lists those keys only for this publisher.
  Share share;             // Requests that start together have the same one.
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

// Holds every token of the prompt but the first, with its log-probability.
struct ScoredPrompt {
  std::vector<GeneratedToken> tokens;
};

// Says how far a prompt that takes several steps has been computed.
struct PromptProgress {
  int computed = 0;
  int cached = 0;  // These are among the computed tokens.
  int total = 0;
  double seconds = 0;
};

enum class FinishReason : uint8_t { stop, length, cancelled, error };

constexpr std::string_view finish_reason_name(FinishReason reason) {
  if (reason == FinishReason::stop) return "stop";
  if (reason == FinishReason::length) return "length";
  return reason == FinishReason::cancelled ? "cancelled" : "error";
}

struct GenerationSummary {
  FinishReason finish_reason = FinishReason::length;
  std::string error;              // Set only for FinishReason::error.
  bool request_at_fault = false;  // True if the request would fail on any healthy engine.
  int prompt_tokens = 0;
  int cached_tokens = 0;  // Prompt tokens that did not have to be computed.
  int output_tokens = 0;
  double queue_seconds = 0;    // Time from arrival to the request's first step.
  double prefill_seconds = 0;  // Time from its first step to its first token.
  double decode_seconds = 0;   // Time from its first token to its last.

  // Throws the error, if there is one: as a RequestError if the request is at fault.
  void check() const;
};

// Each request yields its ScoredPrompt if it asked for one, then its tokens, then one summary.
struct GenerationEvent {
  int index;  // The request's index among those that were started together.
  std::variant<ScoredPrompt, GeneratedToken, GenerationSummary, PromptProgress> content;
};

// Thrown when the prompt leaves no space in the context for an answer.
class ContextError : public RequestError {
 public:
  using RequestError::RequestError;
};

// A handle to requests in flight. Destroying it cancels them within a step. Any thread may call it,
// and it may outlive its generator.
class Generation {
 public:
  virtual ~Generation() = default;

  // Returns the events since the last call, without waiting. A reader that falls far behind pauses
  // its own requests and no others.
  virtual std::vector<GenerationEvent> take() = 0;

  // Ends one request as FinishReason::stop. Tokens already sampled may precede its summary.
  virtual void stop(int index) = 0;
};

// Turns token ids into generated tokens. Front ends know nothing else about what runs the model.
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
