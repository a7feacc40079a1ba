#include "worker/hosted_model.h"

#include <ctime>

#include "base/byte_size.h"
#include "base/log.h"
#include "engine/scheduler/step_plan.h"
#include "formats/pipeline_files.h"
#include "formats/safetensors.h"
#include "hub/resolve.h"
#include "models/draft/checkpoint.h"
#include "models/pack_fit.h"
#include "models/parts.h"
#include "worker/encoder_metrics.h"
#include "worker/image_metrics.h"

namespace tandem::worker {
namespace {

// Fills in what comes from the model's files, but for its context.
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

void describe_encoder(const std::filesystem::path& path, const ModelConfig& config,
                      const EngineOptions& options, api::ServedModel& model) {
  model.encoder = config.encoder.value_or(EncoderConfig());
  model.tokenizer = Tokenizer::load(path);
  model.context_length = retrieval::longest_passage(config, encoder_options(options), model.source);
  model.dimensions = config.hidden_size * static_cast<int>(model.encoder.pooling.size());
  if (model.encoder.pooling_is_assumed) {
    log::warn("{} does not say how to pool its tokens, so their mean is taken.", model.source);
  }
}

uint64_t draft_bytes(const EngineOptions& engine) {
  if (!engine.draft.path) return 0;
  const std::filesystem::path path = resolve_model(engine.draft.path->string(), Need::weights);
  if (!DraftCheckpoint::is_at(path))
    return estimate_weight_bytes(*Checkpoint::open(path), engine.model.weights);
  std::error_code error;
  const uint64_t bytes = std::filesystem::file_size(path / kSafetensorsFile, error);
  return error ? 0 : bytes;  // Loading it reports the fault.
}

// The model at `path`, and what the flags add to it, downloaded if need be.
std::vector<std::filesystem::path> parts_of(const std::filesystem::path& path,
                                            const WorkerOptions& options) {
  std::vector paths{path};
  if (pipeline::is_at(path)) {
    const auto& autoencoder = options.images.autoencoder;
    if (autoencoder) paths.push_back(resolve_model(*autoencoder, Need::weights));
    return paths;
  }
  const auto& draft = options.engine.draft.path;
  if (draft) paths.push_back(resolve_model(draft->string(), Need::weights));
  if (options.chat_template) paths.push_back(*options.chat_template);
  return paths;
}

}  // namespace

uint64_t estimate_kv_bytes(const ModelConfig& config, const EngineOptions& engine, int states) {
  constexpr int kLongestUsualContext = 32'768;
  const int64_t tokens =
      engine.max_model_len.value_or(std::min(config.context_length, kLongestUsualContext));
  const DeltaShape& delta = config.delta;
  const bool has_window_groups = mixes_windows(config);
  uint64_t bytes = 0;
  for (size_t index = 0; index < config.shapes.size(); ++index) {
    const LayerShape& layer = config.shapes[index];
    if (layer.recurrent) {
      bytes += states * sizeof(float) * delta.value_heads * delta.key_dim * delta.value_dim;
    } else if (!layer.shares_kv) {
      const int window = has_window_groups ? config.windows[index] : 0;
      const int64_t held = window > 0 ? std::min<int64_t>(tokens, window + kStepRows) : tokens;
      const tandem_kv_layer kv{sizeof kv, engine.model.kv, 0, layer.kv_heads, layer.head_dim, 0};
      bytes += (pages_for(held) + 1) * kv_bytes(kv);
    }
  }
  return bytes;
}

api::ModelType type_of(const ModelConfig& config) {
  if (!config.encoder) return api::ModelType::text;
  return config.encoder->ranks ? api::ModelType::rerank : api::ModelType::embedding;
}

retrieval::EncoderOptions encoder_options(const EngineOptions& options) {
  return {options.model.weights, options.max_model_len, options.eager};
}

void check_flags(const WorkerOptions& options, api::ModelType type) {
  const bool draws = type == api::ModelType::image;
  const bool generates = type == api::ModelType::text;
  std::string flag = draws ? options.text_flag : options.image_flag;
  if (flag.empty() && !generates) flag = options.generator_flag;
  if (flag.empty()) return;
  fail<UsageError>("{} is {}, which takes no {}. Leave it out.", options.model.source,
                   draws       ? "an image model"
                   : generates ? "a language model"
                               : "an encoder",
                   flag);
}

HostedModel::HostedModel(const WorkerOptions& options, api::ServedModel named)
    : options_(options),
      path_(resolve_model(named.source, Need::weights)),
      stamp_(parts_of(path_, options)),
      engine_(options.engine) {
  stamp_.guard([&] { pipeline::is_at(path_) ? open_pipeline(named) : open_checkpoint(named); });
  named.loaded_at = std::time(nullptr);
  served_ = std::make_shared<api::ServedModel>(std::move(named));
}

void HostedModel::open_pipeline(api::ServedModel& model) {
  model.type = api::ModelType::image;
  if (options_.pool.empty()) check_flags(options_, model.type);
  require_pack_fits(*options_.pack, model.source, nullptr);
  model.images = diffusion::ImageModel::open(path_, options_.images);
  static_cast<void>(model.images->prepare({}));  // Defaults that every request would fail on.
  least_bytes_ = diffusion::estimate_memory(*model.images);
}

void HostedModel::open_checkpoint(api::ServedModel& model) {
  const auto checkpoint = Checkpoint::open(path_);
  const ModelConfig& config = checkpoint->config();
  model.type = type_of(config);
  require_pack_fits(*options_.pack, model.source, &config);
  if (options_.pool.empty()) {
    check_flags(options_, model.type);
  } else if (engine_.max_model_len >= (config.encoder ? retrieval::longest_passage(config, {}, "")
                                                      : config.context_length)) {
    engine_.max_model_len.reset();  // In a pool it only lowers limits.
  }
  if (config.encoder) {
    describe_encoder(path_, config, engine_, model);
    least_bytes_ = retrieval::estimate_memory(*checkpoint, encoder_options(engine_));
  } else {
    describe_language_model(options_, path_, *checkpoint, model);
    // A running request has its state, its log of guesses, and room for a snapshot.
    constexpr int kStates = 4;
    const uint64_t weights =
        estimate_weight_bytes(*checkpoint, engine_.model.weights) + draft_bytes(engine_);
    usual_bytes_ = weights + estimate_kv_bytes(config, engine_, kStates);
    least_bytes_ = engine_.kv_memory       ? weights + *engine_.kv_memory
                   : engine_.max_model_len ? usual_bytes_
                                           : weights;
  }
}

std::unique_ptr<LoadedModel> HostedModel::load(const Loaders& loaders, uint64_t budget,
                                               Metrics& metrics) const {
  auto loaded = std::make_unique<LoadedModel>();
  stamp_.guard([&] { read_weights(loaders, budget, metrics, *loaded); });
  return loaded;
}

void HostedModel::read_weights(const Loaders& loaders, uint64_t budget, Metrics& metrics,
                               LoadedModel& loaded) const {
  const std::string& source = served_->source;
  loaded.served = served_;
  loaded.memory_bytes = least_bytes_;
  if (served_->type == api::ModelType::text) {
    EngineOptions options = engine_;
    options.observer = &metrics;
    options.fingerprinted = true;
    loaded.engine = loaders.text(*Checkpoint::open(path_), source, options, budget);
    auto served = std::make_shared<api::ServedModel>(*served_);
    served->context_length = loaded.engine->context_length();
    served->fingerprint = loaded.engine->fingerprint();
    loaded.served = std::move(served);
    loaded.memory_bytes = loaded.engine->memory_bytes();
    return;
  }
  // An image model's estimate is rough, so only a budget that was asked for refuses it.
  if (least_bytes_ > budget && (options_.memory_budget || !served_->images)) {
    fail(
        "{} needs {}, and there is {} of memory to use. Choose a smaller model, or raise "
        "--memory-budget.",
        source, format_bytes(least_bytes_), format_bytes(budget));
  }
  if (served_->images) {
    loaded.images.emplace(loaders.images(served_->images, source), options_.image_queue);
  } else {
    loaded.encoder.emplace(
        loaders.encoder(*Checkpoint::open(path_), source, encoder_options(engine_)),
        engine_.max_queue);
  }
}

serving::Backend LoadedModel::backend(const Metrics& metrics) {
  serving::Backend backend;
  backend.model = served;
  // The pointer owns nothing: whoever holds the backend keeps the engine.
  backend.generator_for = [this](serving::Caller& /*caller*/) {
    return std::shared_ptr<Generator>(std::shared_ptr<void>(), engine.get());
  };
  backend.stuck = [this] { return engine && engine->stuck(); };
  backend.held_keys = [this](uint64_t publisher) {
    return engine ? engine->held_keys(publisher) : std::vector<uint64_t>();
  };
  backend.stats = [this, &metrics] {
    if (images) return image_summary(served->names.front(), images->stats());
    if (encoder) return encoder_summary(served->names.front(), encoder->stats());
    return metrics.summary(engine->stats());
  };
  if (images) backend.images = &*images;
  if (encoder) backend.encoder = &*encoder;
  return backend;
}

serving::MetricsPage gather_metrics(const Metrics& metrics, const LoadedModel* loaded) {
  if (loaded == nullptr) return metrics.gather(std::nullopt);
  serving::MetricsPage page =
      metrics.gather(loaded->engine ? std::optional(loaded->engine->stats()) : std::nullopt);
  if (loaded->images) add_image_metrics(page, loaded->images->stats());
  if (loaded->encoder) add_encoder_metrics(page, loaded->encoder->stats());
  return page;
}

}  // namespace tandem::worker
