#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "engine/sampling.h"

namespace tandem {

struct GenerationRequest {
  std::vector<TokenId> prompt;
  Sampling sampling;
  std::optional<int64_t> max_tokens;  // The context is a limit too.
  std::vector<TokenId> end_tokens;    // The one that ends the output is yielded as its last.
  bool logprobs = false;
  const std::atomic<bool>* cancelled = nullptr;  // Looked at before every step.
};

struct GeneratedToken {
  TokenId id;
  float logprob;  // The model's own, before any sampling setting. 0 unless it was asked for.
};

enum class FinishReason : uint8_t { stop, length, cancelled };

constexpr std::string_view finish_reason_name(FinishReason reason) {
  if (reason == FinishReason::stop) return "stop";
  return reason == FinishReason::length ? "length" : "cancelled";
}

struct GenerationSummary {
  FinishReason finish_reason = FinishReason::length;
  int prompt_tokens = 0;
  int cached_tokens = 0;  // Of the prompt, which did not have to be computed.
  int output_tokens = 0;
  double prefill_seconds = 0;  // Until the first token.
  double decode_seconds = 0;   // From the first token to the last.
};

// Token ids in, tokens out. Front ends know nothing else of what runs the model.
class Generator {
 public:
  using Listener = std::function<void(const GeneratedToken&)>;

  virtual ~Generator() = default;

  // Returns when the output has ended. A request that cannot be served is a RequestError, thrown
  // before any token.
  virtual GenerationSummary generate(const GenerationRequest& request, const Listener& listen) = 0;
};

}  // namespace tandem
