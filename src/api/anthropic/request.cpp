#include "api/anthropic/request.h"

#include <algorithm>

#include "api/anthropic/tools.h"
#include "api/anthropic/turns.h"
#include "api/chat/chat_body.h"
#include "api/notices.h"
#include "api/openai/other_fields.h"

namespace tandem::api::anthropic {
namespace {

// Unlike in other dialects, thinking is off unless it is asked for.
void write_thinking(Fields& request, const Field& own_effort, JsonWriter& json) {
  Fields thinking(request["thinking"]);
  const auto type = thinking["type"].one_of({"enabled", "adaptive", "between_tools", "disabled"});
  const bool thinks = type.value_or("disabled") != "disabled";
  json.key("thinking").begin_object().key("type").string(thinks ? "enabled" : "disabled");
  if (const auto budget = thinking["budget_tokens"].integer(0)) {
    json.key("budget_tokens").integer(*budget);
  }
  json.end_object();
  thinking.report_unread({"display"});

  static_cast<void>(own_effort.one_of({"low", "medium", "high", "xhigh", "max"}));
  const Field effort = either(own_effort, request["reasoning_effort"]);
  if (!effort.is_set()) return;
  if (thinks || !own_effort.is_set()) {
    json.key("reasoning_effort").value(effort.value());
  } else {
    report_ignored("the field 'output_config.effort', since thinking is off");
  }
}

void write_format(Fields& request, const Field& own_format, JsonWriter& json) {
  const Field field = either(own_format, request["output_format"]);
  const Field other = request["response_format"];
  if (!either(field, other).is_set()) return;
  if (!field.is_set()) {
    json.key("response_format").value(other.value());
    return;
  }
  Fields format(field);
  json.key("response_format").begin_object().key("type");
  json.string(*format["type"].required().one_of({"json_schema"})).key("json_schema").begin_object();
  json.key("name").string("output").key("schema").value(format["schema"].required().value());
  json.end_object().end_object();
}

}  // namespace

MessageRequest read_request(std::string_view body, bool only_counts) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields request = Fields::parse(body, reader);
  JsonWriter json;
  begin_chat_body(request, only_counts, json);
  const Field limit = either(request["max_tokens"], request["max_completion_tokens"]);
  const Field stops = either(request["stop_sequences"], request["stop"]);
  int64_t max_tokens = 0;
  if (!only_counts) {
    // The first event has to say how long the prompt is.
    json.key("stream_options").raw(R"({"include_usage":true,"continuous_usage_stats":true})");
    max_tokens = *limit.required().integer(0);
    json.key("max_tokens").integer(std::max<int64_t>(max_tokens, 1));
    if (max_tokens == 0) json.key("prompt_cache_options").raw(R"({"prewarm":true})");
    if (stops.is_string() || !stops.items().empty()) json.key("stop").value(stops.value());
  }
  ToolCatalog catalog = read_tools(request);
  write_turns(request, catalog, json);
  write_tools(request, catalog, json);
  Fields config(request["output_config"]);
  write_thinking(request, config["effort"], json);
  write_format(request, config["format"], json);
  config.report_unread();
  const bool stream = request["stream"].boolean().value_or(false);
  const auto keeps_all = [](const Field& edit) {
    const Field keep = Fields(edit)["keep"];
    return keep.is_string() && keep.string() == "all";
  };
  if (!std::ranges::all_of(Fields(request["context_management"])["edits"].items(), keeps_all)) {
    report_ignored("the field 'context_management'");
  }
  openai::check_other_fields(request);
  return {json.end_object().take(), max_tokens, stream};
}

}  // namespace tandem::api::anthropic
