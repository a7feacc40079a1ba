#include "worker/kinds/text.h"

#include "base/log.h"
#include "engine/expert_plan.h"
#include "engine/find_draft.h"
#include "engine/memory_plan.h"
#include "hub/ollama_store.h"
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
  bool has_modelfile_prompt = false;
  if (const auto stored = hub::find_ollama_model(model.source); stored && stored->gguf == path) {
    hub::Modelfile file = stored->read_modelfile();
    if (options.grpc && !file.system.empty())
      fail("{} has a system message, which a gateway cannot get over gRPC. Leave out --grpc-port.",
           model.source);
    file.apply_to(model.model_defaults);
    has_modelfile_prompt = file.shapes_prompts;
    model.default_system = std::move(file.system);
    model.default_stops = std::move(file.stop_strings);
    if (!model.default_max_tokens) model.default_max_tokens = file.max_tokens;
  }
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
  model.lacks_modelfile_prompt = has_modelfile_prompt && !model.chat_template;
  if (!model.chat_template) {
    log::info("{} has no chat template, so chat is refused. Give one with --chat-template.",
              model.source);
  }
}

MemoryNeed estimate_text_memory(const Checkpoint& checkpoint, const EngineOptions& engine,
                                const Pack& pack) {
  // A running request has its state, its log of draft tokens, and space for a snapshot.
  constexpr int kStates = 4;
  const uint64_t draft = estimate_draft_bytes(engine, pack);
  const uint64_t weights = estimate_weight_bytes(checkpoint, engine.model.weights, pack) + draft;
  const uint64_t usual = weights + estimate_kv_bytes(checkpoint, engine, pack, kStates);
  const uint64_t least = engine.kv_memory       ? weights + *engine.kv_memory
                         : engine.max_model_len ? usual
                                                : weights;
  const std::optional<uint64_t> from_disk = least_budget_for_experts(checkpoint, engine, pack);
  const uint64_t sight = estimate_sight_bytes(engine, pack);
  const uint64_t head = estimate_welcome_head_bytes(checkpoint, engine, pack).value_or(0);
  const auto context_within =
      [state = state_layout_of(checkpoint, kv_type(engine.model, pack)), taken = weights + sight,
       most = static_cast<int>(engine.max_model_len.value_or(checkpoint.usual_context())),
       fixed = engine.kv_memory](uint64_t budget) {
        return longest_context(state, most, fixed.value_or(budget - std::min(budget, taken)));
      };
  return {least, (engine.kv_memory ? least : usual) + sight + head, !engine.kv_memory,
          std::min(least, from_disk.value_or(least) + draft), context_within};
}

}  // namespace

OpenedModel open_text_model(ModelFiles& files, const WorkerOptions& options,
                            api::ServedModel& model) {
  if (const auto& draft = options.engine.draft.path; draft && !options.engine.draft.learner)
    files.add(resolve_model(draft->string(), Need::weights));
  if (options.chat_template) files.add(*options.chat_template);
  if (const auto& adapter = options.engine.adapter)
    files.add(resolve_model(adapter->string(), Need::adapter));
  if (const auto& projector = options.sight.tower.projector) files.add(*projector);
  const Checkpoint& checkpoint = files.checkpoint();
  require_pack_fits(*options.pack, model.source, &checkpoint);
  EngineOptions engine = options.engine;
  engine.fingerprinted = true;
  if (options.has_pool() && engine.max_model_len >= checkpoint.info().context_length) {
    // In a pool the flag never asks for more than a model has, or than memory holds.
    engine.max_model_len = checkpoint.info().context_length;
    if (checkpoint.usual_context() == engine.max_model_len) engine.max_model_len.reset();
  }
  describe_language_model(options, files.path(), checkpoint, model);
  // The tower is found again at each load, so that a model that is not loaded keeps no file open.
  EngineOptions seeing = engine;
  seeing.sight = vision::find_sight(checkpoint, files.path(), model.tokenizer.get(), options.sight,
                                    *options.pack);
  find_draft(checkpoint, model.source, seeing.draft);
  vision::SightOptions sight = options.sight;
  sight.wanted = seeing.sight.tower != nullptr;
  if (sight.wanted) model.images.rules = seeing.sight.tower->rules();
  model.images.lack = seeing.sight.lack;
  return {estimate_text_memory(checkpoint, seeing, *options.pack),
          [path = files.path(), engine, sight, pack = options.pack](const LoadContext& context) {
            const std::unique_ptr<const Checkpoint> reopened = Checkpoint::open(path);
            EngineOptions observed = engine;
            observed.observer = &context.metrics;
            observed.sight = vision::find_sight(*reopened, path, nullptr, sight, *pack);
            auto loaded =
                context.loaders.text(*reopened, context.model->source, observed, context.budget);
            return std::make_unique<TextRunner>(*context.model, std::move(loaded), context.metrics);
          }};
}

}  // namespace tandem::worker
