#include "api/request_summary.h"

#include <simdjson.h>

#include "api/limits.h"
#include "api/openai/resumption.h"
#include "base/files.h"
#include "http/form.h"
#include "json/parsed_bytes.h"

namespace tandem::api {
namespace {

constexpr size_t kMostKeptBytes = 256 << 10;

// The scanner parses on demand, so a number or an escape that it skips cannot make it fail.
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
        const Type type = value.type();
        text = type == Type::string ? value.get_string().value() : "";
        if (key == "cache_salt") {
          summary.has_malformed_salt =
              (type != Type::string && type != Type::null) || text.size() > limits::kSaltBytes;
        }
      } else if (key == "stream") {
        summary.stream = value.type() == Type::boolean && value.get_bool().value();
      } else if (key == "messages" || key == "prompt" || key == "tools" || key == "input_extra") {
        const std::string_view json = simdjson::to_json_string(value);
        (key == "tools" || key == "input_extra" ? summary.tools : summary.prompt) =
            body.substr(json.data() - padded_.data(), json.size());
      } else if (key == openai::Resumption::kField) {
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
  parsed_json_bytes.fetch_add(body.size(), std::memory_order_relaxed);
  try {
    return body.size() <= kMostKeptBytes ? kept.scan(body) : Scanner().scan(body);
  } catch (const simdjson::simdjson_error&) {
    return {};
  }
}

RequestSummary RequestSummary::of(std::string_view body, std::string_view form_type) {
  if (form_type.empty()) return of(body);
  RequestSummary summary;
  for (const http::FormPart& part : http::parse_form(form_type, body)) {
    if (part.name == "model") summary.model = part.content;
  }
  return summary;
}

}  // namespace tandem::api
