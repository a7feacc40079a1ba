#include <algorithm>

#include "api/openai.h"
#include "api/openai/settings.h"
#include "json/writer.h"

namespace tandem::api::openai {
namespace {

struct TypeWording {
  std::string_view noun;
  std::string_view route;
};

// By ModelType.
constexpr TypeWording kTypeWordings[]{{"a language model", "/v1/chat/completions"},
                                      {"an image model", "/v1/images/generations"},
                                      {"an embedding model", "/v1/embeddings"},
                                      {"a reranker", "/v1/rerank"}};

const TypeWording& wording_of(ModelType type) { return kTypeWordings[static_cast<size_t>(type)]; }

// Of a pool's model that could not be opened, only the names are known.
bool is_open(const ServedModel& model) { return model.tokenizer || model.images; }

void write_model(std::string_view name, const OfferedModel& offered, JsonWriter& json) {
  const ServedModel& model = *offered.model;
  json.begin_object().key("id").string(name).key("object").string("model");
  json.key("created").integer(model.loaded_at).key("owned_by").string(model.owner);
  json.key("root").string(model.source);
  if (is_open(model)) json.key("type").string(type_name(model.type));
  if (model.context_length > 0) json.key("max_model_len").integer(model.context_length);
  if (model.type == ModelType::embedding) json.key("dimensions").integer(model.dimensions);
  if (model.fingerprint != Digest{}) json.key("fingerprint").string(to_hex(model.fingerprint));
  if (model.tokenizer && model.type == ModelType::text) {
    json.key("default_sampling").raw(default_sampling(model));
  }
  if (!offered.status.empty()) json.key("status").string(offered.status);
  json.end_object();
}

}  // namespace

std::string default_sampling(const ServedModel& model) {
  GenerationSpec spec;
  spec.prompts.emplace_back();
  const Sampling usual = spec.requests(model).front().sampling;
  JsonWriter json;
  json.begin_object().key("temperature").number(usual.temperature);
  json.key("top_k").integer(usual.top_k > 0 ? usual.top_k : -1).key("top_p").number(usual.top_p);
  json.key("min_p").number(usual.min_p).key("repetition_penalty").number(usual.repetition_penalty);
  if (usual.presence_penalty != 0) json.key("presence_penalty").number(usual.presence_penalty);
  if (usual.frequency_penalty != 0) json.key("frequency_penalty").number(usual.frequency_penalty);
  if (model.default_max_tokens) json.key("max_new_tokens").integer(*model.default_max_tokens);
  return json.end_object().take();
}

std::string list_models(std::span<const OfferedModel> models) {
  JsonWriter json;
  json.begin_object().key("object").string("list").key("data").begin_list();
  for (const OfferedModel& offered : models) {
    for (const std::string& name : offered.model->names) write_model(name, offered, json);
  }
  return json.end_list().end_object().take();
}

std::string show_model(std::string_view name, std::span<const OfferedModel> models) {
  const OfferedModel& offered = models[choose_model(name, std::nullopt, models)];
  check_model_name(name, *offered.model);
  JsonWriter json;
  write_model(name, offered, json);
  return json.take();
}

size_t choose_model(std::string_view name, std::optional<ModelType> type,
                    std::span<const OfferedModel> models) {
  const auto is_of_type = [&](const OfferedModel& each) {
    return is_open(*each.model) && (!type || each.model->type == type);
  };
  const auto is_named = [&](const OfferedModel& each) {
    return std::ranges::count(each.model->names, name) > 0;
  };
  const auto named = std::ranges::find_if(models, is_named);
  if (named != models.end()) return named - models.begin();
  auto found = std::ranges::find_if(models, is_of_type);
  if (found == models.end()) {
    found = std::ranges::find_if(models,
                                 [](const OfferedModel& each) { return !is_open(*each.model); });
  }
  const size_t likeliest = found == models.end() ? 0 : found - models.begin();
  if (!name.empty()) check_model_name(name, *models[likeliest].model);
  if (std::ranges::count_if(models, is_of_type) <= 1) return likeliest;
  throw FieldError(fmt::format("There are several models here. Send a JSON object whose 'model' is "
                               "one of /v1/models, such as '{}'.",
                               models[likeliest].model->names.front()),
                   "model", "missing_required_parameter");
}

void check_model_type(const ServedModel& model, ModelType wanted) {
  if (model.type == wanted) return;
  throw FieldError(fmt::format("'{}' is {}. Use it at {}, or name {}.",
                               printable(model.names.front()), wording_of(model.type).noun,
                               wording_of(model.type).route, wording_of(wanted).noun),
                   "model", "wrong_model_type");
}

}  // namespace tandem::api::openai
