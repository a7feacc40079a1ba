#include "api/generation/running_call.h"

#include <utility>

namespace tandem::api {
namespace {

constexpr size_t kBulkyPromptTokens = 100'000;  // A reply may echo its prompts.

// Log-probabilities can make a hundred megabytes of JSON.
bool is_bulky(const std::vector<GenerationRequest>& requests) {
  size_t prompt_tokens = 0;
  for (const GenerationRequest& request : requests) {
    if (request.logprobs || request.score_prompt) return true;
    prompt_tokens += request.prompt.size();
  }
  return prompt_tokens > kBulkyPromptTokens;
}

}  // namespace

RunningCall::RunningCall(Call call, Generator& generator, std::function<void()> wake)
    : lease_(std::move(call.lease)),
      streams_(call.stream),
      bulky_(is_bulky(call.requests)),
      reply_(std::move(call.reply)),
      generation_(generator.start(std::move(call.requests), std::move(wake))) {}

RunningCall::Progress RunningCall::advance() {
  const std::lock_guard lock(mutex_);
  Progress progress;
  try {
    progress.output = reply_->advance(*generation_);
    progress.done = reply_->done();
  } catch (const std::exception&) {
    progress.error = std::current_exception();
  }
  progress.outcome = reply_->outcome();
  return progress;
}

std::string RunningCall::heartbeat() {
  const std::lock_guard lock(mutex_);
  return reply_->heartbeat();
}

std::string RunningCall::failure(const http::StatusError& error) {
  const std::lock_guard lock(mutex_);
  return reply_->failure(error);
}

}  // namespace tandem::api
