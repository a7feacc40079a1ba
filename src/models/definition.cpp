#include "models/definition.h"

#include <algorithm>

#include "base/error.h"
#include "models/architectures.h"
#include "models/builder/placeholders.h"
#include "models/layers/windows.h"

namespace tandem {
namespace {

const Architecture* find_architecture(std::string_view Architecture::* column,
                                      std::string_view name) {
  const auto* found = std::ranges::find(kArchitectures, name, column);
  return found == std::end(kArchitectures) ? nullptr : found;
}

std::string supported_names(std::string_view Architecture::* column) {
  std::vector<std::string_view> names;
  for (const Architecture& row : kArchitectures) {
    if (find_architecture(column, row.*column) == &row) names.push_back(row.*column);
  }
  return one_of(names);
}

std::string types_that_embed() {
  std::vector<std::string_view> names;
  for (const Architecture& row : kArchitectures) {
    if (row.task != Task::generates) names.push_back(row.model_type);
  }
  return one_of(names);
}

const Architecture& architecture_of(const JsonValue& config) {
  const JsonValue name = config["model_type"];
  if (!name.is_set()) name.expect(supported_names(&Architecture::model_type));
  const std::string type = Config(config, config).model_type();
  const Architecture* row = find_architecture(&Architecture::model_type, type);
  if (row == nullptr || (type != name.string() && !row->multimodal))
    name.refuse(fmt::format("Use a model of type {}.", supported_names(&Architecture::model_type)));
  return *row;
}

const Architecture& architecture_of(const GgufMetadata& metadata) {
  const std::string& file = metadata.file_name();
  const std::string kind = metadata.string("general.type").value_or("model");
  if (kind != "model") {
    fail("{}: 'general.type' is {}, which is not supported. Use a whole model.", file,
         printable(kind));
  }
  const std::optional<std::string> name = metadata.string("general.architecture");
  if (!name) fail("{}: the key 'general.architecture' is missing. Convert the model again.", file);
  const Architecture* architecture = find_architecture(&Architecture::gguf, *name);
  if (architecture == nullptr) {
    fail("{}: 'general.architecture' is {}, which is not supported. Use a model of type {}.", file,
         printable(*name), supported_names(&Architecture::gguf));
  }
  return *architecture;
}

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
    if (!text.ends_with("ForCausalLM") && !text.ends_with("LMHeadModel") &&
        !(architecture.multimodal && text.ends_with("ForConditionalGeneration"))) {
      head.refuse("Use a model that generates text.");
    }
  }
}

}  // namespace

ModelDefinition::ModelDefinition(const JsonValue& config, const OtherFiles& files)
    : architecture_(&architecture_of(config)), json_(config) {
  // Every recording then sees the same files, whatever happens to the folder.
  const auto keep = [&](std::string_view name) {
    return other_files_[std::string(name)] = files(name);
  };
  Config settings = this->config();
  if (!read_encoder_config(settings, keep, architecture_->task != Task::encodes))
    check_generates(config, *architecture_);
  refuse_any(config["auto_map"], std::array{Unsupported{"AutoModelForCausalLM"}},
             "Use a model that needs no code of its own.");
}

ModelDefinition::ModelDefinition(std::vector<GgufHeader> parts)
    : architecture_(&architecture_of(parts.front().metadata)), tensors_(std::in_place) {
  check_split(parts);
  for (GgufHeader& part : parts)
    tensors_->push_back({part.metadata.file_name(), std::move(part.tensors)});
  gguf_ = std::move(parts.front().metadata);
}

JsonValue ModelDefinition::text_config() const {
  const bool nested =
      architecture_->multimodal && (*json_)["model_type"].string() == architecture_->model_type;
  return nested ? (*json_)["text_config"] : *json_;
}

Config ModelDefinition::config() const {
  return json_ ? Config(*json_, text_config()) : Config(gguf_, architecture_->gguf);
}

RecordedModel ModelDefinition::record(WeightSource& source, const RecordOptions& options) const {
  Config settings = config();
  const std::string file_name = settings.file_name();
  TensorMap tensors(tensors_ ? std::span(*tensors_) : std::span<const TensorList>(), file_name);
  tensors.defer_faults();
  if (json_) {
    tensors.keep_below("language_model.", "lm_head.");  // Other towers are for images or sound.
    tensors.strip_prefix("model.");                     // A base model's file has none.
  }

  ModelBuilder m(std::move(settings), std::move(tensors), source, options);
  ModelDescription& model = m.description();
  model.info.architecture = architecture_->gguf;
  const auto kept = [&](std::string_view name) { return other_files_.find(name)->second; };
  model.encoder = read_encoder_config(m.config(), kept, architecture_->task != Task::encodes);
  if (model.encoder && architecture_->task == Task::generates) {
    fail("{}: this {} model cannot give embeddings. Use a model of type {}.", file_name,
         architecture_->gguf, types_that_embed());
  }

  architecture_->record(m);

  refuse_unread_windows(m.config(), model.info.layers, model.info.context_length);
  m.config().refuse_unread("Use a model without it.");
  if (tensors_) m.tensors().check_claims();
  m.tensors().refuse_unclaimed(fmt::format("a {} model", architecture_->gguf));
  if (model.encoder) {
    model.encoder->usual_length = std::min(model.encoder->usual_length, model.info.context_length);
    model.draft_base.reset();
  }
  model.state.place_groups();
  return {std::move(model), m.finish_graph()};
}

ModelDescription ModelDefinition::describe() const {
  Placeholders placeholders;
  return record(placeholders);
}

GenerationDefaults ModelDefinition::generation_defaults(
    const ModelDescription& model, const std::optional<JsonValue>& generation_config) const {
  if (model.encoder) return {};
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
