#include "engine/engine.h"

#include <algorithm>
#include <limits>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/engine_loop.h"
#include "models/fingerprint.h"
#include "runtime/replay_model.h"

namespace tandem {
namespace {

static_assert(2 * EngineOptions::kMostSequences <= kStepRows);

void check_options(const Checkpoint& checkpoint, const std::string& name,
                   const EngineOptions& options, uint64_t weights, uint64_t budget) {
  if (options.max_sequences < 1 || options.max_sequences > EngineOptions::kMostSequences) {
    fail("--max-num-seqs is {}; it must be from 1 to {}.", options.max_sequences,
         EngineOptions::kMostSequences);
  }
  const int trained = checkpoint.config().context_length;
  if (options.max_model_len && (*options.max_model_len < 2 || *options.max_model_len > trained)) {
    fail("--max-model-len is {}; for {} it must be from 2 to {}.", *options.max_model_len, name,
         trained);
  }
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
}

std::unique_ptr<Model> load(const Checkpoint& checkpoint, const EngineOptions& options,
                            const Device& device) {
  std::unique_ptr<Model> model = load_model(checkpoint, options.model, device);
  if (options.eager) return model;
  auto replaying = std::make_unique<ReplayModel>(std::move(model), device);
  replaying->capture(Capability::logits, kStepRows);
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

int count_pages(const EngineOptions& options, int context_length, uint64_t page_bytes,
                uint64_t memory_left) {
  const uint64_t context_pages = pages_for(context_length);
  const uint64_t pages = options.kv_memory ? *options.kv_memory / page_bytes
                                           : std::clamp(memory_left / 2 / page_bytes, context_pages,
                                                        context_pages * options.max_sequences);
  return static_cast<int>(std::min<uint64_t>(pages, std::numeric_limits<PageId>::max()));
}

}  // namespace

Engine::Engine(const Checkpoint& checkpoint, const std::string& name, const EngineOptions& options,
               const Device& device, uint64_t memory_budget)
    : weight_bytes_(estimate_weight_bytes(checkpoint, options.model.weights)),
      context_flag_(options.max_model_len ? "--max-model-len" : "--kv-memory"),
      profiler_(device.profiler) {
  check_options(checkpoint, name, options, weight_bytes_, memory_budget);
  // First, so that the pages of the file that it reads do not come on top of the loaded weights.
  if (options.fingerprinted || options.cache_dir) {
    fingerprint_ = tandem::fingerprint(checkpoint, options.model, device);
  }
  model_ = load(checkpoint, options, device);
  const uint64_t memory_left = memory_budget - weight_bytes_;
  context_length_ =
      fit_context(*model_, options.max_model_len, options.kv_memory.value_or(memory_left));
  const EngineLoop::Setup setup{
      .model = model_.get(),
      .device = device,
      .weight_bytes = weight_bytes_,
      .pages =
          count_pages(options, context_length_, model_->state_layout().page_bytes(), memory_left),
      .context_length = context_length_,
      .fingerprint = fingerprint_};
  loop_ = std::make_unique<EngineLoop>(setup, options);
}

Engine::~Engine() = default;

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
  if (request.max_tokens && *request.max_tokens < 0) {
    fail<RequestError>("max_tokens is {}; it must not be negative.", *request.max_tokens);
  }
  if (std::ssize(request.prompt) + (request.max_tokens == 0 ? 0 : 1) > context_length_) {
    fail<ContextError>(
        "This model's maximum context length is {} tokens, and the prompt has {}, which leaves no "
        "room for an answer. Shorten it{}.",
        context_length_, request.prompt.size(),
        context_length_ < model_->config().context_length ? ", or raise " + context_flag_ : "");
  }
  check_tokens(request.prompt);
  check_tokens(request.resumed);
  const int64_t room = context_length_ - std::ssize(request.prompt);
  if (std::ssize(request.resumed) > std::min(room, request.max_tokens.value_or(room)) ||
      (request.score_prompt && !request.resumed.empty())) {
    fail<RequestError>("the tokens to resume from cannot be this request's. Send it afresh.");
  }
  for (const auto& [token, bias] : request.sampling.logit_bias) check_tokens({&token, 1});
}

std::unique_ptr<Generation> Engine::start(std::vector<GenerationRequest> requests,
                                          std::function<void()> wake) {
  for (const GenerationRequest& request : requests) check(request);
  return loop_->start(std::move(requests), std::move(wake), nullptr);
}

std::unique_ptr<Generation> Engine::start_held(std::vector<GenerationRequest> requests,
                                               std::function<void()> wake,
                                               std::function<void()> placed,
                                               std::unique_ptr<Channel::Hold>& hold) {
  for (const GenerationRequest& request : requests) check(request);
  return loop_->start(std::move(requests), std::move(wake), [&](const auto& channel) {
    hold = std::make_unique<Channel::Hold>(channel, std::move(placed));
  });
}

std::unique_ptr<PromptPages> Engine::pages_of(std::string_view cache_salt,
                                              std::vector<TokenId> tokens) {
  return std::make_unique<PromptPages>(*loop_, loop_->root(cache_salt), std::move(tokens));
}

void Engine::score(std::span<const TokenId> tokens, int first,
                   const std::function<void(int, std::span<const float>)>& visit) {
  const auto total = static_cast<int>(tokens.size());
  if (total > context_length_) {
    fail<ContextError>("This model's maximum context length is {} tokens, and the text has {}.",
                       context_length_, total);
  }
  check_tokens(tokens);
  PagePool& pool = loop_->pool();
  std::future<void> done = loop_->post([&] {
    SequenceState state(pool, {}, {tokens.begin(), tokens.end()});
    if (!state.reserve(total))
      fail("requests hold the pages that the text needs. Try again later.");
    Batch batch = pool.new_batch();
    while (state.pending() > 0) {
      const int count = std::min(state.pending(), kStepRows);
      const int end = state.computed() + count;
      const int outputs = std::clamp(end - first, 0, count);
      const Profiler::Step profiled(profiler_, [&] { return fmt::format("score_({})", count); });
      batch.clear();
      state.add_to(batch, count, outputs);
      const Rows logits = model_->forward(batch, Capability::logits);
      state.commit(count);
      for (int row = 0; row < outputs; ++row) visit(end - outputs + row, logits[row]);
    }
  });
  done.get();
}

EngineStats Engine::stats() const { return loop_->stats(); }

std::vector<uint64_t> Engine::held_keys() const { return loop_->pool().tags(); }

bool Engine::stuck() const { return loop_->stuck(); }

uint64_t Engine::kv_bytes() const { return loop_->kv_bytes(); }

}  // namespace tandem
