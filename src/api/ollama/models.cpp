#include "api/ollama/models.h"

#include <algorithm>

#include "base/hashing.h"
#include "base/utc_time.h"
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
  const Value words = at({list});
  return words.is(Value::Type::list) && std::ranges::any_of(words.items(), [&](const Value& one) {
           return one.is(Value::Type::string) && one.string().view() == word;
         });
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
  constexpr int64_t kLastTime = 253'402'300'799;  // This is the end of the year 9999.
  json.key("modified_at").string(format_utc(kTimeFormat, std::min(count({"created"}), kLastTime)));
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

void Listed::write_tag(bool as_loaded, JsonWriter& json) const {
  json.begin_object().key("name").string(name()).key("model").string(name());
  const int64_t bytes = count({"meta", "size"});
  // A fingerprint is known only once a model is loaded, and a digest must not change then.
  const std::string identity = fmt::format("{} {} {}", name(), text({"root"}), bytes);
  json.key("size").integer(bytes).key("digest").string(to_hex(sha256({bytes_of(identity)})));
  write_common(json);
  if (as_loaded) {
    // Clients need a date, and Ollama gives such a distant one for a model that stays.
    json.key("expires_at").string("2318-01-01T00:00:00Z");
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
  json.key("parameters").string(context() > 0 ? fmt::format("num_ctx {}", context()) : "");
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

Catalog::Catalog(std::string_view openai_json) {
  const Field whole(jinja::parse_variables(openai_json, "The models"), "");
  for (const Field& entry : Fields(whole)["data"].items()) models_.emplace_back(entry.value());
}

const Listed& Catalog::find(const Field& name) const {
  constexpr std::string_view kLatest = ":latest";
  const std::string_view asked = *name.required().string();
  auto found = std::ranges::find(models_, asked, &Listed::name);
  if (found == models_.end() && asked.ends_with(kLatest))
    found =
        std::ranges::find(models_, asked.substr(0, asked.size() - kLatest.size()), &Listed::name);
  if (found != models_.end()) return *found;
  if (models_.empty()) {
    throw http::StatusError(503, "no_available_workers", "No model is ready. Try again shortly.",
                            1);
  }
  // Clients know this fault by "not found".
  fail<UnknownModel>(
      "The model '{}' was not found. Use one of /api/tags, or add it to the models of "
      "'tandem serve'.",
      printable(asked));
}

std::string Catalog::tags(bool only_loaded) const {
  JsonWriter json;
  json.begin_object().key("models").begin_list();
  for (const Listed& model : models_) {
    if (model.is_usable() && (!only_loaded || model.is_loaded()))
      model.write_tag(only_loaded, json);
  }
  return json.end_list().end_object().take();
}

}  // namespace tandem::api::ollama
