#include "api/openai/operator_defaults.h"

#include "api/chat/chat.h"
#include "api/limits.h"
#include "api/openai/settings.h"
#include "engine/sampling/settings.h"

namespace tandem::api::openai {
namespace {

// Calls `use` with the JSON object that a flag holds, and blames the flag for any fault in it.
template <class Use>
void read_flag(std::string_view flag, std::string_view json, const Use& use) {
  try {
    jinja::JsonReader reader("The value", limits::kJson);
    const std::optional<jinja::Value> value = reader.read(json);
    if (!value) fail<RequestError>("{}. Give a JSON object.", reader.syntax_error());
    if (!value->is(jinja::Value::Type::dict)) fail<RequestError>("Give a JSON object.");
    use(Field(*value, ""));
  } catch (const RequestError& error) {
    fail<UsageError>("{}: {}", flag, error.what());
  }
}

}  // namespace

void set_generation_defaults(std::string_view json, ServedModel& model) {
  model.operator_text.generation_config = json;
  read_flag("--override-generation-config", json, [&](const Field& object) {
    Fields fields(object);
    model.sampling_defaults = read_sampling(fields);
    for (const std::string_view name : {"max_tokens", "max_new_tokens"}) {
      if (const auto limit = fields[name].integer(1)) model.default_max_tokens = limit;
    }
    std::string names;
    for_each_sampling_setting(
        [&](const auto& setting) { names += fmt::format("{}, ", setting.name); });
    for (const Fields::Member& member : fields.unread()) {
      member.field.refuse(fmt::format("Use {}seed or max_new_tokens.", names));
    }
  });
}

void set_template_arguments(std::string_view json, ServedModel& model) {
  model.operator_text.template_arguments = json;
  read_flag("--default-chat-template-kwargs", json, [&](const Field& object) {
    model.template_arguments = read_template_arguments(object);
  });
}

}  // namespace tandem::api::openai
