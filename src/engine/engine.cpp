#include "engine/engine.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/logits.h"
#include "engine/sampler.h"
#include "runtime/replay_model.h"

namespace tandem {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::unique_ptr<Model> load(const Checkpoint& checkpoint, const std::string& name,
                            const EngineOptions& options, const Device& device, uint64_t budget) {
  const int trained = checkpoint.config().context_length;
  if (options.max_model_len && (*options.max_model_len < 2 || *options.max_model_len > trained)) {
    fail("--max-model-len is {}; for {} it must be from 2 to {}.", *options.max_model_len, name,
         trained);
  }
  const uint64_t weights = estimate_weight_bytes(checkpoint, options.model.weights);
  if (weights > budget) {
    fail(
        "{}: its weights need {}, and there is {} of memory to use. Try --weights q4, a smaller "
        "GGUF file or a smaller model.",
        name, format_bytes(weights), format_bytes(budget));
  }
  if (options.kv_memory > budget - weights) {
    fail("--kv-memory is {}, but the weights leave only {} of the memory. Lower it.",
         format_bytes(*options.kv_memory), format_bytes(budget - weights));
  }
  std::unique_ptr<Model> model = load_model(checkpoint, options.model, device);
  if (options.eager) return model;
  auto replaying = std::make_unique<ReplayModel>(std::move(model), device);
  replaying->capture(Capability::logits, Engine::kStepRows);
  return replaying;
}

int fit_context(const Model& model, std::optional<int64_t> max_model_len, uint64_t kv_memory) {
  const int64_t wanted = max_model_len.value_or(model.config().context_length);
  const int64_t page_bytes = model.state_layout().page_bytes();
  const int64_t room = static_cast<int64_t>(kv_memory / page_bytes) * kPagePositions;
  if (room >= wanted) return static_cast<int>(wanted);
  const std::string shortage = fmt::format(
      "{} of KV memory holds {} tokens, and a context of {} needs {}", format_bytes(kv_memory),
      room, wanted, format_bytes(pages_for(wanted) * page_bytes));
  if (max_model_len || room == 0) {
    fail("{}. Raise --kv-memory, lower --max-model-len, or use --kv q8.", shortage);
  }
  log::warn("{}, so the context is limited to {} tokens.", shortage, room);
  return static_cast<int>(room);
}

}  // namespace

Engine::Engine(const Checkpoint& checkpoint, const std::string& name, const EngineOptions& options,
               const Device& device, uint64_t memory_budget)
    : model_(load(checkpoint, name, options, device, memory_budget)),
      context_length_(fit_context(
          *model_, options.max_model_len,
          options.kv_memory.value_or(memory_budget -
                                     estimate_weight_bytes(checkpoint, options.model.weights)))),
      context_flag_(options.max_model_len ? "--max-model-len" : "--kv-memory"),
      pages_(device.packs.front(), model_->state_layout(), pages_for(context_length_)),
      sequence_(pages_),
      batch_(pages_.new_batch()) {}

void Engine::check_tokens(std::span<const TokenId> tokens) const {
  const int vocabulary = model_->config().vocab_size;
  for (const TokenId token : tokens) {
    if (token >= 0 && token < vocabulary) continue;
    fail<RequestError>(
        "token {} is outside the model's vocabulary of {}. Use the model's own "
        "tokenizer.",
        token, vocabulary);
  }
}

void Engine::check(const GenerationRequest& request) const {
  request.sampling.check();
  if (request.prompt.empty()) fail<RequestError>("the prompt is empty. Give it some text.");
  if (request.max_tokens && *request.max_tokens < 1) {
    fail<RequestError>("max_tokens is {}; it must be at least 1.", *request.max_tokens);
  }
  if (std::ssize(request.prompt) >= context_length_) {
    fail<RequestError>(
        "This model's maximum context length is {} tokens, and the prompt has {}, which leaves no "
        "room for an answer. Shorten it{}.",
        context_length_, request.prompt.size(),
        context_length_ < model_->config().context_length ? ", or raise " + context_flag_ : "");
  }
  check_tokens(request.prompt);
}

Rows Engine::step(std::span<const TokenId> tokens, int outputs) {
  const int length = sequence_.length();
  batch_.clear();
  if (!sequence_.extend(tokens, outputs, batch_)) {
    throw std::logic_error("the page pool is smaller than the context");
  }
  try {
    return model_->forward(batch_, Capability::logits);
  } catch (...) {
    sequence_.truncate(length);  // Their state was never written.
    throw;
  }
}

GenerationSummary Engine::generate(const GenerationRequest& request, const Listener& listen) {
  check(request);
  const auto start = Clock::now();
  const std::span<const TokenId> prompt = request.prompt;
  GenerationSummary summary{.prompt_tokens = static_cast<int>(prompt.size())};

  // The last token is always computed, for its logits.
  const auto shared = std::ranges::mismatch(prompt.first(prompt.size() - 1), sequence_.tokens());
  summary.cached_tokens = static_cast<int>(shared.in1 - prompt.begin());
  sequence_.truncate(summary.cached_tokens);

  const int64_t limit = std::min<int64_t>(request.max_tokens.value_or(context_length_),
                                          context_length_ - summary.prompt_tokens);
  Sampler sampler(request.sampling, prompt);
  GeneratedToken token{};
  std::span<const TokenId> pending = prompt.subspan(summary.cached_tokens);
  while (summary.output_tokens < limit) {
    if (request.cancelled != nullptr && *request.cancelled) {
      summary.finish_reason = FinishReason::cancelled;
      break;
    }
    const auto chunk = pending.first(std::min<size_t>(pending.size(), kStepRows));
    pending = pending.subspan(chunk.size());
    const Rows logits = step(chunk, pending.empty() ? 1 : 0);
    if (!pending.empty()) continue;

    token.id = sampler.draw(logits[0]);
    sampler.accept(token.id);
    if (request.logprobs) {
      token.logprob = static_cast<float>(logits[0][token.id] - log_normalizer(logits[0]));
    }
    const double elapsed = seconds_since(start);
    if (summary.output_tokens++ == 0) summary.prefill_seconds = elapsed;
    summary.decode_seconds = elapsed - summary.prefill_seconds;
    listen(token);
    if (std::ranges::count(request.end_tokens, token.id) > 0) {
      summary.finish_reason = FinishReason::stop;
      break;
    }
    pending = {&token.id, 1};
  }
  return summary;
}

void Engine::score(std::span<const TokenId> tokens, int first,
                   const std::function<void(int, std::span<const float>)>& visit) {
  const auto total = static_cast<int>(tokens.size());
  if (total > context_length_) {
    fail<RequestError>("This model's maximum context length is {} tokens, and the text has {}.",
                       context_length_, total);
  }
  check_tokens(tokens);
  sequence_.truncate(0);
  for (int start = 0; start < total; start += kStepRows) {
    const int end = std::min(total, start + kStepRows);
    const int outputs = std::clamp(end - first, 0, end - start);
    const Rows logits = step(tokens.subspan(start, end - start), outputs);
    for (int row = 0; row < outputs; ++row) visit(end - outputs + row, logits[row]);
  }
}

}  // namespace tandem
