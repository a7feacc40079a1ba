#include "models/definition.h"

#include <algorithm>

#include "base/error.h"
#include "models/builder/placeholders.h"
#include "models/encoder/dense_stages.h"
#include "models/find_architecture.h"
#include "models/layers/windows.h"
#include "models/ollama_gguf.h"

namespace tandem {
namespace {

constexpr std::string_view kSpeechSettings = "generation_config.json";

void check_split(std::span<const GgufHeader> parts) {
  const int64_t count = std::ssize(parts);
  for (int64_t i = 0; i < count; ++i) {
    const GgufMetadata& metadata = parts[i].metadata;
    // A merged file says 0.
    const int64_t stated = std::max<int64_t>(metadata.integer("split.count").value_or(1), 1);
    if (stated != count || metadata.integer("split.no").value_or(0) != i) {
      fail(
          "{}: its name makes it part {} of {}, but its keys 'split.no' and 'split.count' "
          "disagree. Keep the names NAME-00001-of-{:05}.gguf and so on.",
          metadata.file_name(), i + 1, count, stated);
    }
  }
}

void check_generates(const JsonValue& config, const Architecture& architecture) {
  for (const JsonValue& head : config["architectures"].items()) {
    const std::string text = head.string().value_or("");
    const bool has_towers = architecture.has_towers() && text.ends_with("ForConditionalGeneration");
    if (!text.ends_with("ForCausalLM") && !text.ends_with("LMHeadModel") && !has_towers) {
      head.refuse("Use a model that generates text.");
    }
  }
}

}  // namespace

ModelDefinition::ModelDefinition(const JsonValue& config, const OtherFiles& files)
    : architecture_(&architecture_of(config)), json_(config) {
  quantization_ = read_quantization(config, text_config());
  // Every recording then sees the same files, whatever happens to the folder.
  const auto keep = [&](std::string_view name) {
    return other_files_[std::string(name)] = files(name);
  };
  Config settings = this->config();
  if (architecture_->task == Task::transcribes) {
    keep(kSpeechSettings);
    for (const JsonValue& head : config["architectures"].items()) {
      if (!head.string().value_or("").ends_with("ForConditionalGeneration"))
        head.refuse("Use a model that transcribes.");
    }
  } else if (const auto encoder =
                 read_encoder_config(settings, keep, architecture_->task != Task::encodes)) {
    for (const DenseStage& stage : encoder->dense) stage_folders_.push_back(stage.folder);
  } else {
    check_generates(config, *architecture_);
  }
  if (architecture_->has_own_code()) return;
  refuse_any(config["auto_map"], std::array{Unsupported{"AutoModelForCausalLM"}},
             "Use a model that needs no code of its own.");
}

ModelDefinition::ModelDefinition(std::vector<GgufHeader> parts) : tensors_(std::in_place) {
  translate_ollama_gguf(parts.front());
  architecture_ = &architecture_of(parts.front().metadata);
  check_split(parts);
  for (GgufHeader& part : parts)
    tensors_->push_back({part.metadata.file_name(), std::move(part.tensors)});
  gguf_ = std::move(parts.front().metadata);
}

JsonValue ModelDefinition::text_config() const {
  const bool nested =
      architecture_->has_towers() && (*json_)["model_type"].string() == architecture_->model_type;
  // Qwen2.5-VL's own files have the text model's settings at the top.
  const bool is_flat = (*json_)["text_config"].absent() && (*json_)["vocab_size"].is_set() &&
                       (*json_)["num_hidden_layers"].is_set();
  return nested && !is_flat ? (*json_)["text_config"] : *json_;
}

void ModelDefinition::read_quantizer_settings(const OtherFiles& files) {
  if (!quantization_) quantization_ = read_quantizer_files(files);
}

Config ModelDefinition::config() const {
  return json_ ? Config(*json_, text_config()) : Config(gguf_, architecture_->gguf);
}

TensorMap ModelDefinition::all_tensors() const {
  TensorMap tensors(tensors_ ? std::span(*tensors_) : std::span<const TensorList>(),
                    config().file_name());
  tensors.defer_faults();
  if (json_) tensors.join_quantized(quantization_);
  return tensors;
}

RecordedModel ModelDefinition::record(WeightSource& source, const RecordOptions& options) const {
  Config settings = config();
  const std::string file_name = settings.file_name();
  TensorMap tensors = all_tensors();
  if (json_) {
    // Other towers are for images or sound.
    tensors.keep_below("language_model.", options.head_target != nullptr ? "mtp." : "lm_head.");
    tensors.strip_prefix("model.");  // A base model's file has none.
  }

  ModelBuilder m(std::move(settings), std::move(tensors), source, options);
  ModelDescription& model = m.description();
  model.info.architecture = architecture_->name();
  const auto kept = [&](std::string_view name) { return other_files_.find(name)->second; };
  if (architecture_->task == Task::transcribes) {
    model.speech = read_speech_config(m.config(), kept(kSpeechSettings));
  } else {
    model.encoder = read_encoder_config(m.config(), kept, architecture_->task != Task::encodes);
  }
  if (model.encoder && architecture_->task == Task::generates) {
    fail("{}: this {} model cannot give embeddings. Use a model of type {}.", file_name,
         architecture_->name(), types_that_embed());
  }

  architecture_->record(m);
  Graph graph = m.finish_graph();
  if (options.head_target != nullptr) {
    m.tensors().check_claims();
    if (graph.inputs.empty())
      fail("{}: a {} model has no head. Leave it out.", file_name, architecture_->name());
    return {std::move(model), std::move(graph), std::nullopt, {}};
  }
  std::optional<Graph> head = model.encoder ? record_after_pooling(m) : std::nullopt;

  refuse_unread_windows(m.config(), model.info.layers, model.info.context_length);
  m.config().refuse_unread("Use a model without it.");
  if (tensors_) m.tensors().check_claims();
  m.tensors().refuse_unclaimed(fmt::format("a {} model", architecture_->name()));
  if (model.encoder) {
    model.encoder->usual_length = std::min(model.encoder->usual_length, model.info.context_length);
    model.draft_base.reset();
    model.head_kind = HeadKind::none;
  }
  model.state.place_groups();
  if (!model.encoder && model.state.page_bytes() == 0) {
    fail("{}: no layer of this model looks at earlier tokens. Correct the kinds of its layers.",
         file_name);
  }
  return {std::move(model), std::move(graph), std::move(head), std::move(m.stages)};
}

ModelDescription ModelDefinition::describe() const {
  Placeholders placeholders;
  return record(placeholders);
}

GenerationDefaults ModelDefinition::generation_defaults(
    const ModelDescription& model, const std::optional<JsonValue>& generation_config) const {
  if (model.encoder || model.speech) return {};
  if (!json_) return read_generation_defaults(gguf_, model.info.vocab_size);
  return read_generation_defaults(*json_, text_config(), generation_config, model.default_end_token,
                                  model.info.vocab_size);
}

uint64_t parameter_count(const ModelDescription& model) {
  uint64_t count = 0;
  for (const WeightSpec& weight : model.weights)
    count += weight.tensors() * weight.place.rows * weight.place.columns;
  return count;
}

}  // namespace tandem
