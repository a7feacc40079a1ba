#include "gateway/backends/json_scan.h"

#include <simdjson.h>

#include "api/prompt_keys.h"
#include "engine/sampling/settings.h"
#include "json/writer.h"

namespace tandem::gateway {

namespace {

// Another server may give a member any type, so one of the wrong type counts as absent.
template <class Number>
void read_number(const simdjson::simdjson_result<simdjson::dom::element>& member,
                 std::optional<Number>& target) {
  if (Number value = 0; member.get(value) == simdjson::SUCCESS) target = value;
}

api::ModelDefaults read_defaults(std::string_view id, simdjson::dom::element entry) {
  api::ModelDefaults defaults;
  defaults.name = id;
  const auto sampling = entry["default_sampling"];
  read_number(entry["max_model_len"], defaults.context_length);
  read_number(sampling["max_new_tokens"], defaults.max_tokens);
  for_each_sampling_setting([&](const auto& setting) {
    read_number(sampling[setting.name], defaults.sampling.*setting.requested);
  });
  return defaults;
}

}  // namespace

std::vector<ListedModel> read_model_list(std::string_view body) {
  simdjson::dom::parser parser;
  simdjson::dom::array entries;
  if (parser.parse(body.data(), body.size())["data"].get(entries) != simdjson::SUCCESS) return {};
  std::vector<ListedModel> models;
  for (const simdjson::dom::element entry : entries) {
    std::string_view id;
    std::string_view owner;
    if (entry["id"].get(id) != simdjson::SUCCESS) continue;
    const bool is_tandem = entry["owned_by"].get(owner) == simdjson::SUCCESS && owner == "tandem";
    std::string_view fingerprint;
    if (entry["fingerprint"].get(fingerprint) != simdjson::SUCCESS) fingerprint = {};
    std::string_view type;
    if (entry["type"].get(type) != simdjson::SUCCESS) type = {};
    if (!is_tandem) type = api::kTextModel.name;
    std::string_view source;
    if (!is_tandem || entry["root"].get(source) != simdjson::SUCCESS) source = {};
    models.push_back({std::string(id),
                      simdjson::minify(entry),
                      is_tandem,
                      std::string(fingerprint),
                      std::string(type),
                      std::string(source),
                      read_defaults(id, entry),
                      {}});
    simdjson::dom::array aliases;
    if (!is_tandem || entry["aliases"].get(aliases) != simdjson::SUCCESS) continue;
    for (const simdjson::dom::element alias : aliases) {
      if (std::string_view text; alias.get(text) == simdjson::SUCCESS)
        models.back().aliases.emplace_back(text);
    }
  }
  return models;
}

std::optional<std::vector<uint64_t>> read_cached_prefixes(std::string_view body) {
  simdjson::dom::parser parser;
  try {
    const simdjson::dom::element cached_prefixes = parser.parse(body.data(), body.size());
    if (cached_prefixes["version"].get_int64().value() != api::kKeysVersion) return std::nullopt;
    return api::keys_from_hex(cached_prefixes["keys"].get_string().value());
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::string as_json(std::string_view text) {
  simdjson::dom::parser parser;
  simdjson::dom::element value;
  if (parser.parse(text.data(), text.size()).get(value) == simdjson::SUCCESS) {
    return simdjson::minify(value);
  }
  return JsonWriter().string(text).take();
}

}  // namespace tandem::gateway
