#include "api/openai/models.h"

#include <type_traits>

#include "api/generation/generation_spec.h"
#include "engine/sampling/settings.h"
#include "json/writer.h"
#include "serving/errors.h"

namespace tandem::api::openai {
namespace {

void write_words(const auto& words, JsonWriter& json) {
  json.begin_list();
  for (const std::string_view word : words) json.string(word);
  json.end_list();
}

void write_facts(const OfferedModel& offered, JsonWriter& json) {
  const ModelFacts& facts = offered.model->facts;
  const int64_t context = offered.model->context_length > 0 ? offered.model->context_length
                          : offered.expected_context > 0    ? offered.expected_context
                                                            : facts.usual_context;
  json.begin_object().key("size").integer(static_cast<int64_t>(facts.file_bytes));
  json.key("format").string(facts.is_gguf ? "gguf" : "safetensors");
  if (!facts.architecture.empty()) {
    json.key("architecture").string(facts.architecture).key("n_params").integer(facts.parameters);
    json.key("n_ctx").integer(context).key("slots").integer(facts.slots);
  }
  json.end_object();
}

void write_model(std::string_view name, const OfferedModel& offered, JsonWriter& json) {
  const ServedModel& model = *offered.model;
  json.begin_object().key("id").string(name).key("object").string("model");
  json.key("created").integer(model.loaded_at).key("owned_by").string(model.owner);
  json.key("root").string(model.source);
  if (!model.parent.empty()) json.key("parent").string(model.parent);
  if (!model.aliases.empty()) write_words(model.aliases, json.key("aliases"));
  if (model.lacks_modelfile_prompt) json.key("lacks_modelfile_prompt").raw("true");
  if (model.is_removable) json.key("removable").raw("true");
  if (!model.default_stops.empty()) write_words(model.default_stops, json.key("default_stop"));
  if (model.type != nullptr) json.key("type").string(model.type->name);
  if (model.context_length > 0) json.key("max_model_len").integer(model.context_length);
  if (model.dimensions > 0) json.key("dimensions").integer(model.dimensions);
  if (model.fingerprint != Digest{}) json.key("fingerprint").string(to_hex(model.fingerprint));
  if (model.type == &kTextModel) {
    json.key("default_sampling").raw(default_sampling(model));
    json.key("input_modalities").raw(model.images.rules ? R"(["text","image"])" : R"(["text"])");
    write_words(model.facts.features, json.key("features"));
  }
  if (model.facts.file_bytes > 0) write_facts(offered, json.key("meta"));
  if (!offered.status.empty()) json.key("status").string(offered.status);
  if (offered.memory_bytes > 0)
    json.key("memory_bytes").integer(static_cast<int64_t>(offered.memory_bytes));
  if (offered.expires_at) json.key("expires_at").integer(*offered.expires_at);
  json.end_object();
}

}  // namespace

std::string default_sampling(const ServedModel& model) {
  const Sampling usual = resolve_sampling({}, 0, model);
  JsonWriter json;
  json.begin_object();
  for_each_sampling_setting(
      [&]<class Number, class Stored>(const SamplingSetting<Number, Stored>& setting) {
        const Number value = usual.*setting.value;
        // A setting that no model's files can give is listed only if the operator has changed it.
        if (setting.model_default == nullptr && value == Sampling().*setting.value) return;
        if constexpr (std::is_integral_v<Number>) {
          json.key(setting.name).integer(value > 0 ? value : -1);
        } else {
          json.key(setting.name).number(value);
        }
      });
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
  const OfferedModel& offered = models[choose_model(name, nullptr, models)];
  JsonWriter json;
  write_model(requested_name(name, *offered.model), offered, json);
  return json.take();
}

}  // namespace tandem::api::openai
