#include "api/anthropic/request.h"

#include <algorithm>

#include "api/anthropic/tools.h"
#include "api/anthropic/turns.h"
#include "api/openai/answer_format.h"
#include "api/openai/messages.h"
#include "api/openai/other_fields.h"
#include "api/openai/settings.h"

namespace tandem::api::anthropic {
namespace {

// Unlike in other protocols, thinking is off unless it is asked for.
Thinking read_thinking(Fields& body, const Field& own_effort) {
  Fields given(body["thinking"]);
  const auto type = given["type"].one_of({"enabled", "adaptive", "between_tools", "disabled"});
  const bool thinks = type.value_or("disabled") != "disabled";
  Thinking thinking;
  thinking.enabled = thinks;
  thinking.read_switch(body["enable_thinking"]);
  for (const Field& field : {given["budget_tokens"], body["thinking_token_budget"]})
    thinking.read_budget(field);
  given.report_unread({"display"});

  static_cast<void>(own_effort.one_of({"low", "medium", "high", "xhigh", "max"}));
  const Field effort = either(own_effort, body["reasoning_effort"]);
  if (thinks || !own_effort.is_set()) {
    thinking.read_effort(effort);
  } else {
    report_ignored("the field 'output_config.effort', since thinking is off");
  }
  return thinking;
}

AnswerFormat read_own_format(const Field& field, jinja::JsonReader& reader) {
  if (!field.is_set()) return {};
  Fields members(field);
  static_cast<void>(members["type"].required().one_of({"json_schema"}));
  return openai::read_schema_format(field, members, reader);
}

void check_context_management(const Field& field) {
  const auto keeps_all = [](const Field& edit) {
    const Field keep = Fields(edit)["keep"];
    return keep.is_string() && keep.string() == "all";
  };
  if (!std::ranges::all_of(Fields(field)["edits"].items(), keeps_all)) report_ignored(field);
}

}  // namespace

MessageRequest read_request(std::string_view body, bool only_counts) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields fields = Fields::parse(body, reader);
  ChatRequest request =
      openai::read_borrowed_fields(fields, either(fields["stop_sequences"], fields["stop"]));
  request.bytes = body.size();
  // The first event has to say how long the prompt is.
  request.needs_early_usage = true;
  const Field limit = either(fields["max_tokens"], fields["max_completion_tokens"]);
  if (!only_counts) openai::read_max_tokens(limit.required(), 0, request.options);

  ToolCatalog catalog = read_tools(fields);
  read_turns(fields, catalog, request.chat);
  request.chat.tool_use = read_tool_use(fields, catalog);
  Fields config(fields["output_config"]);
  request.chat.thinking = read_thinking(fields, config["effort"]);
  request.format = openai::read_answer_format(
      fields, reader, read_own_format(either(config["format"], fields["output_format"]), reader));
  config.report_unread();

  const bool stream = fields["stream"].boolean().value_or(false);
  check_context_management(fields["context_management"]);
  openai::check_other_fields(fields);
  return {std::move(request), stream};
}

}  // namespace tandem::api::anthropic
