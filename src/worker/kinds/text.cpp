#include "worker/kinds/text.h"

#include "base/log.h"
#include "engine/expert_plan.h"
#include "hub/resolve.h"
#include "models/estimates.h"
#include "worker/kinds/text_runner.h"
#include "worker/worker_options.h"

namespace tandem::worker {
namespace {

// Fills in what comes from the model's files, except for its context length.
void describe_language_model(const WorkerOptions& options, const std::filesystem::path& path,
                             const Checkpoint& checkpoint, api::ServedModel& model) {
  model.model_defaults = checkpoint.generation_defaults();
  try {
    static_cast<void>(model.sampling_defaults.resolve(model.model_defaults));
  } catch (const RequestError& error) {
    fail("{}: in its generation settings, {} Overrule it with --override-generation-config.",
         model.source, error.what());
  }
  model.tokenizer = Tokenizer::load(path);
  if (const auto& file = options.chat_template) {
    model.operator_text.chat_template = ChatTemplate::read_source(*file);
    model.chat_template.emplace(model.operator_text.chat_template, file->string(), model.tokenizer);
  } else {
    model.chat_template = ChatTemplate::of_model(model.tokenizer, model.source);
  }
  if (!model.chat_template) {
    log::info("{} has no chat template, so chat is refused. Give one with --chat-template.",
              model.source);
  }
}

uint64_t draft_bytes(const EngineOptions& engine, const Pack& pack) {
  if (!engine.draft.path) return 0;
  return estimate_draft_bytes(resolve_model(engine.draft.path->string(), Need::weights), engine,
                              pack);
}

MemoryNeed estimate_text_memory(const Checkpoint& checkpoint, const EngineOptions& engine,
                                const Pack& pack) {
  // A running request has its state, its log of draft tokens, and space for a snapshot.
  constexpr int kStates = 4;
  const uint64_t draft = draft_bytes(engine, pack);
  const uint64_t weights = estimate_weight_bytes(checkpoint, engine.model.weights, pack) + draft;
  const uint64_t usual = weights + estimate_kv_bytes(checkpoint, engine, pack, kStates);
  const uint64_t least = engine.kv_memory       ? weights + *engine.kv_memory
                         : engine.max_model_len ? usual
                                                : weights;
  const std::optional<uint64_t> from_disk = least_budget_for_experts(checkpoint, engine, pack);
  return {least, usual, !engine.kv_memory, std::min(least, from_disk.value_or(least) + draft)};
}

}  // namespace

OpenedModel open_text_model(ModelFiles& files, const WorkerOptions& options,
                            api::ServedModel& model) {
  if (const auto& draft = options.engine.draft.path)
    files.add(resolve_model(draft->string(), Need::weights));
  if (options.chat_template) files.add(*options.chat_template);
  const Checkpoint& checkpoint = files.checkpoint();
  require_pack_fits(*options.pack, model.source, &checkpoint);
  EngineOptions engine = options.engine;
  engine.fingerprinted = true;
  if (!options.pool.empty() && engine.max_model_len >= checkpoint.info().context_length) {
    // In a pool the flag never asks for more than a model has, or than memory holds.
    engine.max_model_len = checkpoint.info().context_length;
    if (checkpoint.usual_context() == engine.max_model_len) engine.max_model_len.reset();
  }
  describe_language_model(options, files.path(), checkpoint, model);
  return {estimate_text_memory(checkpoint, engine, *options.pack),
          [path = files.path(), engine](const LoadContext& context) {
            EngineOptions observed = engine;
            observed.observer = &context.metrics;
            auto loaded = context.loaders.text(*Checkpoint::open(path), context.model->source,
                                               observed, context.budget);
            return std::make_unique<TextRunner>(*context.model, std::move(loaded), context.metrics);
          }};
}

}  // namespace tandem::worker
