#include "api/anthropic/models.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "api/field.h"
#include "base/utc_time.h"
#include "json/writer.h"

namespace tandem::api::anthropic {
namespace {

constexpr size_t kUsualModels = 20;
constexpr size_t kMostModels = 1000;

std::string_view id_of(const Field& entry) { return *Fields(entry)["id"].required().string(); }

void write_model_info(const Field& entry, JsonWriter& json) {
  // Another server may give the members any type.
  const jinja::Value context = Fields(entry)["max_model_len"].value();
  const jinja::Value created = Fields(entry)["created"].value();
  const auto time = static_cast<std::time_t>(std::clamp(created.is_number() ? created.number() : 0,
                                                        0.0, static_cast<double>(kLastUnixTime)));
  json.begin_object().key("type").string("model").key("id").string(id_of(entry));
  json.key("display_name").string(id_of(entry)).key("lifecycle").string("active");
  json.key("created_at").string(format_utc("%FT%TZ", time));
  for (const char* key : {"max_input_tokens", "max_tokens"}) {
    json.key(key).value(context.is(jinja::Value::Type::integer) ? context : jinja::Value());
  }
  json.key("capabilities").null().end_object();
}

size_t page_size(const std::string& limit) {
  size_t size = limit.empty() ? kUsualModels : 0;
  const char* const end = limit.data() + limit.size();
  if (std::from_chars(limit.data(), end, size).ptr != end || size < 1 || size > kMostModels) {
    throw FieldError(fmt::format("'limit' must be a number from 1 to {}.", kMostModels), "limit");
  }
  return size;
}

}  // namespace

std::string models_reply(std::string_view openai_json, const ModelPage& page) {
  const Field whole(jinja::parse_variables(openai_json, "The models"), "");
  JsonWriter json;
  if (Fields(whole)["id"].is_set()) {
    write_model_info(whole, json);
    return json.take();
  }
  const std::vector<Field> all = Fields(whole)["data"].items();
  const auto place_of = [&](const std::string& id) {
    const auto found = std::ranges::find(all, id, id_of);
    if (found != all.end()) return found;
    fail<UnknownModel>("The model '{}' does not exist here. See /v1/models.", printable(id));
  };
  std::span<const Field> rest = all;
  if (!page.after_id.empty()) rest = {place_of(page.after_id) + 1, all.end()};
  if (!page.before_id.empty()) rest = {all.begin(), place_of(page.before_id)};
  const size_t size = std::min(page_size(page.limit), rest.size());
  const std::span<const Field> shown = page.before_id.empty() ? rest.first(size) : rest.last(size);

  json.begin_object().key("data").begin_list();
  for (const Field& entry : shown) write_model_info(entry, json);
  json.end_list().key("has_more").boolean(size < rest.size());
  if (shown.empty()) {
    json.key("first_id").null().key("last_id").null();
  } else {
    json.key("first_id").string(id_of(shown.front())).key("last_id").string(id_of(shown.back()));
  }
  return json.end_object().take();
}

}  // namespace tandem::api::anthropic
