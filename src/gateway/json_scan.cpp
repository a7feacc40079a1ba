#include "gateway/json_scan.h"

#include <simdjson.h>

#include "api/json_writer.h"
#include "api/openai/resumption.h"
#include "base/files.h"

namespace tandem::gateway {
namespace {

constexpr size_t kMostKeptBytes = 256 << 10;

// On demand, so that no number or escape that it passes over can fail it.
class Scanner {
 public:
  RequestSummary scan(std::string_view body) {
    padded_.assign(body).resize(body.size() + simdjson::SIMDJSON_PADDING);
    simdjson::ondemand::document document =
        parser_.iterate(padded_.data(), body.size(), padded_.size());
    RequestSummary summary;
    for (simdjson::ondemand::field field : document.get_object()) {
      const std::string_view key = field.unescaped_key();
      simdjson::ondemand::value value = field.value();
      if (key == "model" || key == "cache_salt") {
        std::string& text = key == "model" ? summary.model : summary.cache_salt;
        text = value.type() == Type::string ? value.get_string().value() : "";
      } else if (key == "stream") {
        summary.stream = value.type() == Type::boolean && value.get_bool().value();
      } else if (key == "messages" || key == "prompt") {
        const std::string_view json = simdjson::to_json_string(value);
        summary.prompt = body.substr(json.data() - padded_.data(), json.size());
      } else if (key == api::openai::Resumption::kField) {
        summary.has_resume_field = true;
      }
    }
    return summary;
  }

 private:
  using Type = simdjson::ondemand::json_type;

  simdjson::ondemand::parser parser_;
  std::string padded_;
};

}  // namespace

RequestSummary RequestSummary::of(std::string_view body) {
  static thread_local Scanner kept;
  body = without_bom(body);
  try {
    return body.size() <= kMostKeptBytes ? kept.scan(body) : Scanner().scan(body);
  } catch (const simdjson::simdjson_error&) {
    return {};
  }
}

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
    models.push_back(
        {std::string(id), simdjson::minify(entry), is_tandem, std::string(fingerprint)});
  }
  return models;
}

std::string as_json(std::string_view text) {
  simdjson::dom::parser parser;
  simdjson::dom::element value;
  if (parser.parse(text.data(), text.size()).get(value) == simdjson::SUCCESS) {
    return simdjson::minify(value);
  }
  return api::JsonWriter().string(text).take();
}

}  // namespace tandem::gateway
