#include "api/responses/request.h"

#include <algorithm>
#include <ctime>

#include "api/field.h"
#include "api/openai/answer_format.h"
#include "api/openai/messages.h"
#include "api/openai/other_fields.h"
#include "api/openai/settings.h"
#include "api/random_id.h"
#include "api/responses/items.h"
#include "api/responses/settings.h"
#include "api/responses/turns.h"
#include "json/writer.h"

namespace tandem::api::responses {
namespace {

// A response repeats these settings. OpenAI's defaults stand in for any that the server does not
// report.
struct RepeatedSetting {
  std::string_view name;
  std::optional<double> SamplingRequest::* value;
  double usual;
};
constexpr RepeatedSetting kRepeatedSettings[]{
    {"temperature", &SamplingRequest::temperature, 1},
    {"top_p", &SamplingRequest::top_p, 1},
    {"presence_penalty", &SamplingRequest::presence_penalty, 0},
    {"frequency_penalty", &SamplingRequest::frequency_penalty, 0}};

void refuse_unsupported(Fields& request) {
  if (request["prompt"].is_set()) request["prompt"].refuse("Send the text as 'instructions'.");
  for (const Field& included : request["include"].items()) {
    if (included.string() == "message.output_text.logprobs") {
      included.refuse("Ask /v1/chat/completions for logprobs.");
    }
  }
  if (request["truncation"].one_of({"auto", "disabled"}) == "auto") {
    report_ignored("the field 'truncation': a prompt that is too long is refused, and never cut");
  }
}

std::vector<Field> read_input(const Field& input) {
  if (input.is_set() && !input.is_string() && !input.is_list())
    input.expect("a string or a list of items");
  std::vector<Field> items = input.is_string() ? std::vector{input} : input.items();
  for (Field& item : items) item = as_item(item);
  return items;
}

}  // namespace

void ResponseSpec::take_defaults(const ModelDefaults& defaults) {
  if (model.empty()) model = defaults.name;
  if (!max_tokens) max_tokens = defaults.max_tokens;
  // A server that reports its context length has no other limit on tokens. A hosted API reports
  // none.
  if (!max_tokens && defaults.context_length) max_tokens = Field::kUnbounded;
  settings.pop_back();
  for (const auto& [name, value, usual] : kRepeatedSettings) {
    if (sampling.*value) continue;
    settings += fmt::format(R"(,"{}":{})", name,
                            JsonWriter().number((defaults.sampling.*value).value_or(usual)).take());
  }
  settings += '}';
}

Request::Request(std::string_view body, bool only_counts) {
  Fields request = Fields::parse(body, reader_);
  spec.id = "resp_" + random_id(kResponseDigits);
  spec.created = std::time(nullptr);
  spec.model = request["model"].string().value_or("");
  spec.stream = request["stream"].boolean().value_or(false);
  spec.store = request["store"].boolean().value_or(true);
  spec.background = request["background"].boolean().value_or(false);
  if (spec.background && !spec.store) request["background"].reject("needs 'store' to be true.");
  spec.store = spec.store && !only_counts;
  previous_ = request["previous_response_id"].string().value_or("");
  if (const Field field = request["conversation"]; field.is_set()) {
    spec.conversation = *(field.is_string() ? field : Fields(field)["id"].required()).string();
    if (!previous_.empty()) field.reject("cannot go with 'previous_response_id'. Send one.");
  }

  if (previous_.empty() && spec.conversation.empty())
    static_cast<void>(request["input"].required());
  input_ = read_input(request["input"]);
  check_metadata(request["metadata"]);
  refuse_unsupported(request);

  read_chat_settings(request);
  chat_.bytes = body.size();

  jinja::Dict settings = repeated_settings(request);
  if (spec.max_tokens > 0) settings.set(jinja::Value::text("max_output_tokens"), *spec.max_tokens);
  if (!spec.conversation.empty()) {
    jinja::Dict conversation;
    conversation.set(jinja::Value::text("id"), jinja::Value::text(spec.conversation));
    settings.set(jinja::Value::text("conversation"), jinja::Value(std::move(conversation)));
  }
  spec.settings = JsonWriter().value(jinja::Value(std::move(settings))).take();
  static_cast<void>(request["stream_options"]);
  openai::check_other_fields(request);
}

void Request::read_chat_settings(Fields& request) {
  chat_ = openai::read_borrowed_fields(request, request["stop"]);
  chat_.messages_field = "input";
  const Field instructions = either(request["instructions"], request["system"]);
  if (const std::string_view text = instructions.string().value_or(""); !text.empty()) {
    add_message(Message::of("system", Content::of(text), instructions.path()), chat_.chat.messages);
  }

  tools_.add(request["tools"]);
  tools_.add(request["additional_tools"]);
  tool_choice_ = request["tool_choice"];
  parallel_calls_ = request["parallel_tool_calls"].boolean().value_or(true);

  GenerationOptions& options = chat_.options;
  options.max_tokens_field = "max_output_tokens";
  openai::read_max_tokens(either(request["max_output_tokens"],
                                 either(request["max_tokens"], request["max_completion_tokens"])),
                          1, options);
  if (openai::asks_to_prewarm(request)) options.max_tokens = 0;
  options.check_min_tokens(options.max_tokens);
  spec.max_tokens = options.max_tokens;
  spec.sampling = options.sampling;

  static_cast<void>(either(Fields(request["reasoning"])["effort"], request["reasoning_effort"]));
  chat_.chat.thinking = openai::read_thinking(request);
  read_text(request);
}

void Request::read_text(Fields& request) {
  Fields text(request["text"]);
  chat_.chat.verbosity =
      either(text["verbosity"], request["verbosity"]).one_of({"low", "medium", "high"});
  const Field field = text["format"];
  text.report_unread();

  Fields members(field);
  const auto type = members["type"].one_of({"text", "json_object", "json_schema"});
  AnswerFormat own;
  if (type == "json_object") own = openai::any_object_format(field);
  if (type == "json_schema") own = openai::read_schema_format(field, members, reader_);
  members.report_unread();
  chat_.format = openai::read_answer_format(request, reader_, std::move(own));
}

bool Request::uses_history() const {
  return spec.store || !previous_.empty() || !spec.conversation.empty() ||
         std::ranges::any_of(input_,
                             [](const Field& item) { return item_type(item) == "item_reference"; });
}

ChatRequest Request::take_chat(const Store& store) {
  if (spec.store) store.check_available();
  std::vector<Field> items = store.context(previous_, spec.conversation);
  for (const Field& given : input_) {
    items.push_back(item_type(given) == "item_reference" ? store.referenced_item(given) : given);
  }
  Messages& messages = chat_.chat.messages;
  read_turns(items, tools_, reader_, messages);
  if (messages.empty()) throw FieldError("'input' is empty. Send at least one message.", "input");
  size_t text_bytes = 0;
  for (const Message& message : messages) {
    for (const ContentPart& part : message.content.parts) text_bytes += part.text.size();
  }
  chat_.bytes = std::max(chat_.bytes, text_bytes);
  chat_.chat.tool_use = tools_.read_use(tool_choice_, parallel_calls_);
  spec.tools = std::move(tools_.tools);
  if (spec.store || !spec.conversation.empty()) {
    for (const Field& item : std::span(items).last(input_.size()))
      spec.inputs.push_back(stored_item(item));
  }
  return std::move(chat_);
}

}  // namespace tandem::api::responses
