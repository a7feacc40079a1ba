#include "api/chat/model_defaults.h"

namespace tandem::api {
namespace {

// Another server may give a member any type.
const jinja::Value* member_of(const jinja::Value& object, std::string_view key,
                              jinja::Value::Type type) {
  const jinja::Value* value =
      object.is(jinja::Value::Type::dict) ? object.dict().find(key) : nullptr;
  return value != nullptr && value->is(type) ? value : nullptr;
}

std::optional<int64_t> count_in(const jinja::Value& object, std::string_view key) {
  const jinja::Value* count = member_of(object, key, jinja::Value::Type::integer);
  return count != nullptr ? std::optional(static_cast<int64_t>(count->integer())) : std::nullopt;
}

}  // namespace

ModelDefaults::ModelDefaults(std::string_view entry_json) {
  using Type = jinja::Value::Type;
  const jinja::Value entry = jinja::parse_variables(entry_json, "The model's entry");
  if (const jinja::Value* id = member_of(entry, "id", Type::string)) name = id->view();
  if (const jinja::Value* usual = member_of(entry, "default_sampling", Type::dict))
    sampling = *usual;
  context_length = count_in(entry, "max_model_len");
  max_tokens = count_in(sampling, "max_new_tokens");
}

double ModelDefaults::setting(std::string_view key, double otherwise) const {
  const jinja::Value* value = sampling.truthy() ? sampling.dict().find(key) : nullptr;
  return value != nullptr && value->is_number() ? value->number() : otherwise;
}

}  // namespace tandem::api
