#include "api/json_writer.h"
#include "api/openai.h"
#include "api/openai/settings.h"

namespace tandem::api::openai {
namespace {

void write_model(std::string_view name, const ServedModel& model, JsonWriter& json) {
  json.begin_object().key("id").string(name).key("object").string("model");
  json.key("created").integer(model.loaded_at).key("owned_by").string(model.owner);
  json.key("root").string(model.source).key("type").string(model.images ? "image" : "text");
  if (!model.images) json.key("max_model_len").integer(model.context_length);
  if (model.fingerprint != Digest{}) json.key("fingerprint").string(to_hex(model.fingerprint));
  json.end_object();
}

}  // namespace

std::string list_models(const ServedModel& model) {
  JsonWriter json;
  json.begin_object().key("object").string("list").key("data").begin_list();
  for (const std::string& name : model.names) write_model(name, model, json);
  return json.end_list().end_object().take();
}

std::string show_model(std::string_view name, const ServedModel& model) {
  check_model_name(name, model);
  JsonWriter json;
  write_model(name, model, json);
  return json.take();
}

void check_model_type(std::string_view name, bool draws, bool is_asked_to_draw) {
  if (draws == is_asked_to_draw) return;
  throw FieldError(
      fmt::format("'{}' is {}.", printable(name),
                  draws ? "an image model. Use it at /v1/images/generations"
                        : "a language model, and draws no images. Name an image model"),
      "model", "wrong_model_type");
}

}  // namespace tandem::api::openai
