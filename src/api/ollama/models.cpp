#include "api/ollama/models.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "api/served_model.h"
#include "base/hashing.h"
#include "base/utc_time.h"
#include "hub/resolve.h"
#include "json/writer.h"

namespace tandem::api::ollama {
namespace {

using jinja::Value;

std::string parameter_size(int64_t count) {
  const double millions = static_cast<double>(count) / 1e6;
  if (count == 0) return "";
  return millions < 1000 ? fmt::format("{:.2f}M", millions)
                         : fmt::format("{:.1f}B", millions / 1000);
}

}  // namespace

Value Listed::at(Path path) const {
  Value value = entry_;
  for (const std::string_view key : path) {
    const Value* member = value.is(Value::Type::dict) ? value.dict().find(key) : nullptr;
    if (member == nullptr) return {};
    value = Value(*member);
  }
  return value;
}

std::string Listed::text(Path path) const {
  const Value value = at(path);
  return value.is(Value::Type::string) ? std::string(value.string().view()) : "";
}

int64_t Listed::count(Path path) const {
  const Value value = at(path);
  return value.is_number() ? static_cast<int64_t>(std::clamp(value.number(), 0.0, 1e15)) : 0;
}

bool Listed::has(std::string_view list, std::string_view word) const {
  return std::ranges::count(words(list), word) > 0;
}

std::vector<std::string> Listed::words(std::string_view list) const {
  std::vector<std::string> found;
  const Value items = at({list});
  if (!items.is(Value::Type::list)) return found;
  for (const Value& item : items.items()) {
    if (item.is(Value::Type::string)) found.emplace_back(item.string().view());
  }
  return found;
}

// A client that has pulled a short name looks for it in the list.
std::string Listed::tag_name() const {
  for (const std::string& alias : aliases()) {
    if (alias != hub_name(alias) && name().starts_with(hub_name(alias)))
      return alias.find(':') == std::string::npos ? alias + ":latest" : alias;
  }
  return name();
}

bool Listed::is_usable() const {
  const std::string type = text({"type"});
  return type.empty() || type == "text" || is_embedder();
}

bool Listed::is_loaded() const {
  const std::string status = text({"status"});
  return status.empty() || status == "loaded";
}

int64_t Listed::context() const {
  const int64_t served = count({"max_model_len"});
  return served > 0 ? served : count({"meta", "n_ctx"});
}

bool Listed::lacks_sampling() const {
  const auto is = [&](std::string_view setting, double neutral) {
    const Value value = at({"default_sampling", setting});
    return value.is_number() && value.number() == neutral;
  };
  return is("temperature", 1) && is("top_k", -1) && is("top_p", 1) && is("min_p", 0);
}

std::string Listed::architecture() const {
  const std::string name = text({"meta", "architecture"});
  return name.empty() ? "unknown" : name;
}

void Listed::write_common(JsonWriter& json) const {
  json.key("modified_at")
      .string(format_utc(kTimeFormat, std::min(count({"created"}), kLastUnixTime)));
  json.key("details").begin_object().key("parent_model").string("");
  json.key("format").string(text({"meta", "format"})).key("family").string(architecture());
  json.key("families").begin_list().string(architecture()).end_list();
  json.key("parameter_size").string(parameter_size(count({"meta", "n_params"})));
  json.key("quantization_level").string("").end_object();
  write_capabilities(json.key("capabilities"));
}

void Listed::write_capabilities(JsonWriter& json) const {
  json.begin_list().string(is_embedder() ? "embedding" : "completion");
  // Most servers take tools, and do not say so.
  if (has("features", "tools") || (!is_tandem() && !is_embedder())) json.string("tools");
  if (has("features", "infill")) json.string("insert");
  if (has("features", "reasoning")) json.string("thinking");
  if (has("input_modalities", "image")) json.string("vision");
  json.end_list();
}

void Listed::write_tag(const std::string& tag, bool as_loaded, JsonWriter& json) const {
  json.begin_object().key("name").string(tag).key("model").string(tag);
  const int64_t bytes = count({"meta", "size"});
  // A fingerprint is known only once a model is loaded, and a digest must not change then.
  const std::string identity = fmt::format("{} {} {}", name(), text({"root"}), bytes);
  json.key("size").integer(bytes).key("digest").string(to_hex(sha256({bytes_of(identity)})));
  write_common(json);
  if (as_loaded) {
    // Clients need a date, and Ollama gives such a distant one for a model that stays.
    const int64_t expiry = std::min(count({"expires_at"}), kLastUnixTime);
    json.key("expires_at")
        .string(expiry > 0 ? format_utc(kTimeFormat, expiry) : "2318-01-01T00:00:00Z");
    json.key("size_vram").integer(0).key("context_length").integer(context());
  }
  json.end_object();
}

std::string Listed::show() const {
  JsonWriter json;
  write_common(json.begin_object());
  // Clients read a template only to learn what the model takes.
  json.key("template")
      .string(fmt::format("{}{{{{ .Prompt }}}}{}", has("features", "tools") ? "{{ .Tools }}" : "",
                          has("features", "infill") ? "{{ .Suffix }}" : ""));
  json.key("modelfile").string("");
  std::vector<std::string> parameters;
  if (context() > 0) parameters.push_back(fmt::format("num_ctx {}", context()));
  for (const std::string& stop : words("default_stop"))
    parameters.push_back("stop " + JsonWriter().string(stop).take());
  json.key("parameters").string(fmt::to_string(fmt::join(parameters, "\n")));
  json.key("model_info").begin_object().key("general.architecture").string(architecture());
  json.key("general.basename").string(name());
  for (const auto& [key, value] :
       {std::pair<std::string, int64_t>{"general.parameter_count", count({"meta", "n_params"})},
        {architecture() + ".context_length", context()},
        {architecture() + ".embedding_length", count({"dimensions"})}}) {
    if (value > 0) json.key(key).integer(value);
  }
  return json.end_object().end_object().take();
}

Catalog::Catalog(std::string_view openai_json, bool awaits_workers)
    : awaits_workers_(awaits_workers) {
  const Field whole(jinja::parse_variables(openai_json, "The models"), "");
  for (const Field& entry : Fields(whole)["data"].items()) models_.emplace_back(entry.value());
}

const Listed* Catalog::named(std::string_view name) const {
  constexpr std::string_view kLatest = ":latest";
  auto found = std::ranges::find(models_, name, &Listed::name);
  if (found == models_.end() && name.ends_with(kLatest))
    found = std::ranges::find(models_, name.substr(0, name.size() - kLatest.size()), &Listed::name);
  if (found == models_.end())
    found = std::ranges::find_if(
        models_, [&](const Listed& model) { return is_alias(name, model.aliases()); });
  return found == models_.end() ? nullptr : &*found;
}

const Listed& Catalog::find(const Field& name) const {
  const std::string_view asked = *name.required().string();
  if (const Listed* found = named(asked)) return *found;
  if (models_.empty() && awaits_workers_) {
    throw http::StatusError(503, "no_available_workers", "No model is ready. Try again shortly.",
                            1);
  }
  // Clients know this fault by "not found".
  fail<UnknownModel>(
      "The model '{}' was not found. Use one of /api/tags, or pull it. The server's log names any "
      "model that it cannot run.",
      printable(asked));
}

std::string Catalog::tags(bool only_loaded) const {
  JsonWriter json;
  json.begin_object().key("models").begin_list();
  for (const Listed& model : models_) {
    if (!model.is_usable() || (only_loaded && !model.is_loaded())) continue;
    model.write_tag(model.tag_name(), only_loaded, json);
    // A client may have pulled it by either name.
    if (!only_loaded && model.tag_name() != model.name())
      model.write_tag(model.name(), false, json);
  }
  return json.end_list().end_object().take();
}

Field model_field(Fields& body) {
  return body["model"].value().truthy() || !body["name"].is_set() ? body["model"] : body["name"];
}

}  // namespace tandem::api::ollama
