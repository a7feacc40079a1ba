#include "engine/engine.h"

#include <algorithm>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/engine_loop.h"
#include "engine/expert_plan.h"
#include "engine/memory_plan.h"
#include "engine/planned_model.h"
#include "engine/ranks/leader.h"
#include "models/fingerprint.h"
#include "models/lora/load_adapter.h"

namespace tandem {
namespace {

static_assert(kMostDraftTokens < TANDEM_LOG_POSITIONS);
static_assert(kMostTokensSeenAtOnce <= kStepRows);
static_assert(2 * EngineOptions::kMostSequences <= kStepRows);
static_assert(EngineOptions::kMostSequences + kDraftRows <= kStepRows);

// Names the cures for weights that do not fit.
std::string how_to_fit(const Checkpoint& checkpoint, const EngineOptions& options,
                       const Device& device) {
  const std::string_view smaller = "--weights q4, a smaller GGUF file or a smaller model";
  if (device.ranks != nullptr)
    return fmt::format("That is on each rank. Try more ranks, {}.", smaller);
  const std::optional<uint64_t> least =
      least_budget_for_experts(checkpoint, options, *device.packs.front());
  if (!least) return fmt::format("Try {}.", smaller);
  const uint64_t draft = estimate_draft_bytes(options, *device.packs.front());
  return fmt::format("With {} it would run{}, and read its experts from disk. Or try {}.",
                     format_enough_bytes(*least + draft),
                     draft > 0           ? " beside its draft"
                     : options.kv_memory ? " with this --kv-memory"
                                         : "",
                     smaller);
}

void check_options(const Checkpoint& checkpoint, const std::string& name,
                   const EngineOptions& options, const Device& device, uint64_t weights,
                   uint64_t budget) {
  if (checkpoint.encoder()) {
    fail("{} embeds or ranks texts, and generates none. Use it with 'tandem serve'.", name);
  }
  if (checkpoint.speech())
    fail("{} is a speech model. Use it with 'tandem transcribe' or 'tandem serve'.", name);
  if (options.max_sequences < 1 || options.max_sequences > EngineOptions::kMostSequences) {
    fail("--max-num-seqs is {}; it must be from 1 to {}.", options.max_sequences,
         EngineOptions::kMostSequences);
  }
  if ((options.adapter || options.model.takes_adapters) &&
      (device.ranks != nullptr || !device.packs.front()->is_standard())) {
    fail(
        "LoRA adapters need one process and a standard CPU pack. Merge the adapter into its model, "
        "or leave out --tensor-parallel-size and --pack.");
  }
  const int trained = checkpoint.info().context_length;
  if (options.max_model_len && (*options.max_model_len < 2 || *options.max_model_len > trained)) {
    fail("--max-model-len is {}; for {} it must be from 2 to {}.", *options.max_model_len, name,
         trained);
  }
  if (weights > budget) {
    fail("{}: its weights need {}, and there is {} of memory to use. {}", name,
         format_bytes(weights), format_bytes(budget), how_to_fit(checkpoint, options, device));
  }
  if (options.kv_memory > budget - weights) {
    fail("--kv-memory is {}, but the weights leave only {} of the memory. Lower it.",
         format_bytes(*options.kv_memory), format_bytes(budget - weights));
  }
}

ModelOptions model_options(const EngineOptions& options) {
  ModelOptions model = options.model;
  model.context = static_cast<int>(options.max_model_len.value_or(0));
  model.takes_images = options.sight.tower != nullptr;
  model.takes_adapters |= options.adapter.has_value();
  return model;
}

}  // namespace

// Decides what of the weights is in memory, and changes `options` to match.
std::optional<ExpertPlan> Engine::plan_weights(const Checkpoint& checkpoint,
                                               const std::string& name, EngineOptions& options,
                                               const Device& device, uint64_t memory_budget) {
  const Pack& pack = *device.packs.front();
  const uint64_t budget =
      memory_budget - std::min(estimate_draft_bytes(options, pack), memory_budget);
  weight_bytes_ = estimate_weight_bytes(checkpoint, options.model.weights, pack,
                                        device.ranks != nullptr ? device.ranks->size() : 1);
  std::optional<ExpertPlan> plan;
  if (device.ranks == nullptr) plan = plan_experts(checkpoint, options, pack, budget);
  if (plan) {
    weight_bytes_ = plan->weight_bytes + plan->working_bytes;
    options.model.expert_slots = plan->slots;
    options.kv_memory = plan->kv_memory;
  }
  check_options(checkpoint, name, options, device, weight_bytes_, memory_budget);

  // A tower takes no memory before the first image, but there must be room for it then.
  if (const uint64_t tower = estimate_sight_bytes(options, pack); tower > 0) {
    const uint64_t needed =
        weight_bytes_ + tower +
        options.kv_memory.value_or(estimate_kv_bytes(checkpoint, options, pack, 0));
    if (needed <= budget) {
      weight_bytes_ += tower;
    } else {
      log::warn(
          "{} will read only text: its vision tower needs {} more memory than there is. "
          "Lower --max-model-len or --kv-memory, or raise --memory-budget.",
          name, format_enough_bytes(needed - budget));
      options.sight = {nullptr, "The memory has no room for its vision tower."};
    }
  }
  sight_ = options.sight;
  plan_head(checkpoint, options, device, plan ? 0 : budget);
  return plan;
}

// A head that nobody asked for must leave room for a usual context, and make no load fail.
void Engine::plan_head(const Checkpoint& checkpoint, EngineOptions& options, const Device& device,
                       uint64_t budget) const {
  DraftOptions& draft = options.draft;
  if (!draft.head) return;
  const Pack& pack = *device.packs.front();
  if (draft.head_wish == DraftOptions::HeadWish::required) {
    if (pack.is_standard() && (device.ranks == nullptr || !draft.head->shares_cache())) return;
    fail(
        "this head needs a standard CPU pack, and an assistant needs one process. Use --draft "
        "ngram.");
  }
  const std::optional<uint64_t> head = estimate_welcome_head_bytes(checkpoint, options, pack);
  const uint64_t kv = options.kv_memory.value_or(estimate_kv_bytes(checkpoint, options, pack, 0));
  if (head && device.ranks == nullptr && options.model.taps.empty() &&
      weight_bytes_ + *head + kv <= budget) {
    return;
  }
  log::info("its prediction head is not used with these settings. --draft ngram,mtp asks for it.");
  draft.head = nullptr;
}

Engine::Engine(const Checkpoint& checkpoint, const std::string& name, EngineOptions options,
               const Device& device, uint64_t memory_budget)
    : learner_(options.draft.learner),
      is_gguf_(!checkpoint.definition().json()),
      context_flag_(options.max_model_len || checkpoint.description().usual_context
                        ? "--max-model-len"
                        : "--kv-memory"),
      suppressed_tokens_(checkpoint.generation_defaults().suppressed_tokens),
      profiler_(device.profiler) {
  const Pack& pack = *device.packs.front();
  const std::optional<ExpertPlan> plan =
      plan_weights(checkpoint, name, options, device, memory_budget);
  const auto gpu_before = pack.describe_device();
  load_models(checkpoint, name, options, device, memory_budget);
  if (plan) {
    placement_ += fmt::format("{}{}, which adds about {:.2f} s to it",
                              placement_.empty() ? "" : "; ", plan->describe(),
                              plan->misses_per_token() * model_->expert_reads().seconds_each);
  }

  const StateLayout& state = drafter_ ? *drafter_->traits().state : model_->state_layout();
  state_fingerprint_ = fingerprint_;
  if (drafter_) {
    const Drafter::Traits& draft = drafter_->traits();
    weight_bytes_ += draft.weight_bytes;
    // A plan has left room for an estimate of the draft.
    if (plan) weight_bytes_ = std::min(weight_bytes_, memory_budget - plan->kv_memory);
    check_options(checkpoint, name + " with its draft", options, device, weight_bytes_,
                  memory_budget);
    if (!draft.identity.empty())
      state_fingerprint_ = sha256({bytes_of(fingerprint_), bytes_of(draft.identity)});
  }
  if (leader_) {
    // A stored page is then each rank's share in turn, which only as many ranks can use.
    state_fingerprint_ =
        sha256({bytes_of(state_fingerprint_), bytes_of(std::to_string(device.ranks->size()))});
  }
  const Digest key_of_base = state_fingerprint_;
  if (options.adapter) {
    adapter_ = load_adapter(*options.adapter);
    weight_bytes_ =
        std::min(weight_bytes_ + adapter_->bytes(), memory_budget - options.kv_memory.value_or(0));
    fingerprint_ = adapter_->applied_to(fingerprint_);
    state_fingerprint_ = adapter_->applied_to(state_fingerprint_);
  }
  Digest tower_fingerprint{};
  if (sight_.tower && fingerprint_ != Digest{}) {
    tower_fingerprint =
        sight_.tower->fingerprint(options.model.weights, kv_type(options.model, pack), device);
    fingerprint_ = sha256({bytes_of(fingerprint_), bytes_of(tower_fingerprint)});
  }
  const uint64_t memory_left = memory_for_pages(pack, memory_budget - weight_bytes_);
  context_length_ = fit_context(checkpoint.usual_context(), options.max_model_len, state,
                                options.kv_memory.value_or(memory_left));
  if (!options.max_model_len && checkpoint.description().usual_context) {
    log::info("{} has a context of {} tokens. --max-model-len stretches its positions up to {}.",
              name, context_length_, checkpoint.info().context_length);
  }
  if (gpu_before) {
    // A GPU's plans count too, so that a pool knows what unloading this model would free.
    const int64_t taken = gpu_before->free_bytes - pack.describe_device()->free_bytes;
    weight_bytes_ = std::max<int64_t>(weight_bytes_, taken);
  }
  const EngineLoop::Setup setup{.model = model_.get(),
                                .drafter = drafter_.get(),
                                .device = device,
                                .leader = leader_.get(),
                                .state = &state,
                                .pages = count_pages(options, context_length_, state, memory_left),
                                .context_length = context_length_,
                                .fingerprint = key_of_base,
                                .tower = sight_.tower,
                                .tower_fingerprint = tower_fingerprint};
  if (leader_) leader_->start({state.page_bytes(), setup.pages});
  loop_ = std::make_unique<EngineLoop>(setup, options);
  if (learner_) learner_->attach(this);
}

// `memory_budget` becomes the smallest of the ranks'.
void Engine::load_models(const Checkpoint& checkpoint, const std::string& name,
                         const EngineOptions& options, const Device& device,
                         uint64_t& memory_budget) {
  const std::optional<std::filesystem::path>& path = options.draft.path;
  std::optional<DraftCheckpoint> trained;
  if (path && DraftCheckpoint::is_at(*path)) trained.emplace(*path, checkpoint);
  ModelOptions formats = model_options(options);
  if (trained) formats.taps = trained->config().taps;
  if (options.draft.head) formats.taps = {kFinalState};
  if (learner_) formats.taps.push_back(checkpoint.info().layers);
  const bool offers_states = !options.model.taps.empty();
  Ranks* const all = device.ranks;
  if (all != nullptr)
    leader_ =
        std::make_unique<ranks::Leader>(*all, ranks::Setup{formats, options.eager, offers_states});
  // Fingerprint before loading, so that the memory for reading the file does not add to the
  // weights'.
  if (options.fingerprinted || options.cache_dir || leader_)
    fingerprint_ = tandem::fingerprint(checkpoint, formats, device);

  ModelOptions own = formats;
  if (leader_) {
    memory_budget = leader_->agree({fingerprint_, memory_budget}, name);
    check_options(checkpoint, name, options, device, weight_bytes_, memory_budget);
    own.sharding = Sharding::among_ranks(0, all->size());
    placement_ = fmt::format("that is the share of the first of {} ranks", all->size());
  } else {
    own.sharding = choose_numa_shards(checkpoint, formats, device, options.numa);
    if (!own.sharding.shares.empty())
      placement_ =
          fmt::format("the weights are split over {} NUMA nodes", own.sharding.shares.size());
  }
  model_ = load_planned_model(checkpoint, own, device, options.eager, offers_states);

  // A draft is whole, and on rank 0 alone.
  Device alone = device;
  alone.ranks = nullptr;
  formats.expert_slots = 0;
  formats.takes_images = false;
  formats.takes_adapters = false;
  if (options.draft.head) {
    drafter_ = load_head_drafter(*options.draft.head, checkpoint, *model_, formats, alone);
  } else if (trained) {
    drafter_ = load_trained_drafter(*trained, checkpoint, *model_, formats, alone, !!learner_);
  } else if (path) {
    drafter_ = load_model_drafter(*Checkpoint::open(*path), *model_, formats, alone);
  }
  draft_formats_ = formats;
  draft_device_ = alone;
}

Engine::~Engine() {
  if (learner_) learner_->attach(nullptr);
}

void Engine::take_up_draft(const std::filesystem::path& folder, const Checkpoint& checkpoint) {
  const DraftCheckpoint files(folder, checkpoint);
  std::unique_ptr<Drafter> next = load_trained_drafter(files, checkpoint, *model_, draft_formats_,
                                                       draft_device_, /*is_replaceable=*/true);
  const std::span<const int> taps = draft_formats_.taps;
  if (next->traits().identity != drafter_->traits().identity ||
      !std::ranges::equal(files.config().taps, taps.first(taps.size() - 1))) {
    fail("{} has another shape than the draft that is running. Restart to use it.",
         folder.string());
  }
  loop_->post([&] { loop_->replace_drafter(*next); }).get();
  drafter_ = std::move(next);
}

std::shared_ptr<const Adapter> Engine::load_adapter(const std::filesystem::path& path) const {
  return tandem::load_adapter(AdapterFiles(path), *model_, is_gguf_);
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
        context_length_ < model_->info().context_length ? ", or raise " + context_flag_ : "");
  }
  model_->info().check_tokens(request.prompt);
  model_->info().check_tokens(request.resumed);
  const int64_t room = context_length_ - std::ssize(request.prompt);
  if (std::ssize(request.resumed) > std::min(room, request.max_tokens.value_or(room)) ||
      (request.score_prompt && !request.resumed.empty())) {
    fail<RequestError>("the tokens to resume from cannot be this request's. Send it afresh.");
  }
  for (const auto& [token, bias] : request.sampling.logit_bias)
    model_->info().check_tokens({&token, 1}, "'logit_bias': ");
}

void Engine::admit(std::span<GenerationRequest> requests) const {
  constexpr float kLowestBias = -100;
  for (GenerationRequest& request : requests) {
    check(request);
    if (!request.adapter) request.adapter = adapter_;
    for (const TokenId token : suppressed_tokens_) request.sampling.logit_bias[token] = kLowestBias;
  }
}

std::unique_ptr<Generation> Engine::start(std::vector<GenerationRequest> requests,
                                          std::function<void()> wake) {
  admit(requests);
  return loop_->start(std::move(requests), std::move(wake), nullptr);
}

std::unique_ptr<Generation> Engine::start_held(std::vector<GenerationRequest> requests,
                                               std::function<void()> wake,
                                               std::function<void()> placed,
                                               std::unique_ptr<Channel::Hold>& hold) {
  admit(requests);
  return loop_->start(std::move(requests), std::move(wake), [&](const auto& channel) {
    hold = std::make_unique<Channel::Hold>(channel, std::move(placed));
  });
}

PlacedImages Engine::place(std::vector<vision::PromptImage> images, size_t length) const {
  return loop_->place(std::move(images), length);
}

std::unique_ptr<PromptPages> Engine::pages_of(std::string_view cache_salt,
                                              std::vector<TokenId> tokens,
                                              std::vector<vision::PromptImage> images) {
  const PlacedImages placed = place(std::move(images), tokens.size());
  return std::make_unique<PromptPages>(
      *loop_, KeyedTokens(loop_->root(cache_salt, adapter_.get()), std::move(tokens), placed));
}

// `visit` gets the results from index `first` on, a step at a time.
bool Engine::compute_afresh(std::span<const TokenId> tokens, int first, Capability output,
                            const Visit& visit) {
  const auto total = static_cast<int>(tokens.size());
  if (total > context_length_) {
    fail<ContextError>("This model's maximum context length is {} tokens, and the text has {}.",
                       context_length_, total);
  }
  model_->info().check_tokens(tokens);
  PagePool& pool = loop_->pool();
  bool has_pages = false;
  std::future<void> done = loop_->post([&] {
    SequenceState state(pool, {}, {tokens.begin(), tokens.end()});
    has_pages = state.pages_wanted() <= pool.available_pages();
    Batch batch = pool.new_batch();
    while (has_pages && state.pending() > 0 &&
           state.reserve(std::min(state.pending(), kStepRows))) {
      const int count = std::min(state.pending(), kStepRows);
      const int end = state.computed() + count;
      const int outputs = std::clamp(end - first, 0, count);
      const Profiler::Step profiled(profiler_, [&] { return fmt::format("score_({})", count); });
      batch.clear();
      state.add_to(batch, count, outputs);
      if (adapter_) batch.adapt(adapter_->table());
      const Rows results = loop_->forward(batch, output);
      state.commit(count);
      visit(end - outputs, results);
    }
  });
  done.get();
  return has_pages;
}

void Engine::score(std::span<const TokenId> tokens, int first,
                   const std::function<void(int, std::span<const float>)>& visit) {
  const auto visit_rows = [&](int index, const Rows& logits) {
    for (int row = 0; row < logits.count; ++row) visit(index + row, logits[row]);
  };
  if (!compute_afresh(tokens, first, Capability::logits, visit_rows)) {
    fail("requests hold the pages that the text needs. Try again later.");
  }
}

bool Engine::read_taps(std::span<const TokenId> tokens,
                       const std::function<void(int, std::span<const Rows>)>& visit) {
  return compute_afresh(tokens, 0, Capability::hidden_states,
                        [&](int first, const Rows& /*last*/) { visit(first, model_->taps()); });
}

std::string Engine::describe_draft() const {
  return drafter_ ? drafter_->traits().description : "";
}

EngineStats Engine::stats() const { return loop_->stats(); }

std::vector<uint64_t> Engine::held_keys(uint64_t publisher) const {
  return loop_->pool().tags(publisher);
}

bool Engine::stuck() const { return loop_->stuck(); }

uint64_t Engine::kv_bytes() const { return loop_->kv_bytes(); }

}  // namespace tandem
