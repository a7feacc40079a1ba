#include "api/responses/request.h"

#include <algorithm>
#include <ctime>

#include "api/chat/chat_body.h"
#include "api/chat/chat_stream.h"
#include "api/notices.h"
#include "api/openai/other_fields.h"
#include "api/openai/settings.h"
#include "api/responses/items.h"
#include "api/responses/settings.h"
#include "api/responses/turns.h"

namespace tandem::api::responses {
namespace {

// With OpenAI's defaults, for a model whose server does not tell its own.
constexpr std::pair<std::string_view, double> kSampling[]{
    {"temperature", 1}, {"top_p", 1}, {"presence_penalty", 0}, {"frequency_penalty", 0}};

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
  // A server that states its context, as a hosted API does not, has no other limit.
  if (!max_tokens && defaults.context_length) max_tokens = Field::kUnbounded;
  settings.pop_back();
  for (const auto& [key, otherwise] : unset_sampling) {
    settings += fmt::format(R"(,"{}":{})", key,
                            JsonWriter().number(defaults.setting(key, otherwise)).take());
  }
  settings += '}';
}

Request::Request(std::string_view body, bool only_counts) : only_counts_(only_counts) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields request = Fields::parse(body, reader);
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
  instructions_ = either(request["instructions"], request["system"]).string().value_or("");
  if (previous_.empty() && spec.conversation.empty())
    static_cast<void>(request["input"].required());
  input_ = read_input(request["input"]);
  check_metadata(request["metadata"]);
  refuse_unsupported(request);

  begin_chat_body(request, only_counts, chat_);
  tools_.add(request["tools"]);
  tools_.add(request["additional_tools"]);
  tool_choice_ = request["tool_choice"];
  parallel_calls_ = request["parallel_tool_calls"].boolean();
  write_limits(request);
  write_reasoning(request);
  write_format(request);

  jinja::Dict settings = repeated_settings(request);
  if (spec.max_tokens > 0) settings.set(jinja::Value::text("max_output_tokens"), *spec.max_tokens);
  if (!spec.conversation.empty()) {
    jinja::Dict conversation;
    conversation.set(jinja::Value::text("id"), jinja::Value::text(spec.conversation));
    settings.set(jinja::Value::text("conversation"), jinja::Value(std::move(conversation)));
  }
  for (const auto& [key, otherwise] : kSampling) {
    if (settings.find(key) == nullptr) spec.unset_sampling.emplace_back(key, otherwise);
  }
  spec.settings = JsonWriter().value(jinja::Value(std::move(settings))).take();
  static_cast<void>(request["stream_options"]);
  openai::check_other_fields(request);
}

void Request::write_limits(Fields& request) {
  const Field limit = either(request["max_output_tokens"],
                             either(request["max_tokens"], request["max_completion_tokens"]));
  spec.max_tokens = limit.integer(1);
  const Field stop = request["stop"];
  if (only_counts_) return;
  chat_.key("stream_options").raw(R"({"include_usage":true})");
  if (openai::asks_to_prewarm(request)) {
    chat_.key("prompt_cache_options").raw(R"({"prewarm":true})");
    spec.max_tokens = 0;
  }
  if (spec.max_tokens)
    chat_.key("max_completion_tokens").integer(std::max<int64_t>(*spec.max_tokens, 1));
  if (stop.is_set()) chat_.key("stop").value(stop.value());
}

void Request::write_reasoning(Fields& request) {
  Fields reasoning(request["reasoning"]);
  if (const auto effort = either(reasoning["effort"], request["reasoning_effort"]).string()) {
    chat_.key("reasoning_effort").string(*effort);
  }
  const auto budget = reasoning["max_tokens"].integer(0);
  const auto enabled = reasoning["enabled"].boolean();
  if (budget || enabled) {
    chat_.key("reasoning").begin_object();
    if (budget) chat_.key("max_tokens").integer(*budget);
    if (enabled) chat_.key("enabled").boolean(*enabled);
    chat_.end_object();
  }
  reasoning.report_unread({"summary", "generate_summary"});
  if (const Field thinking = request["thinking"]; thinking.is_set())
    chat_.key("thinking").value(thinking.value());
}

void Request::write_format(Fields& request) {
  Fields text(request["text"]);
  const auto verbosity =
      either(text["verbosity"], request["verbosity"]).one_of({"low", "medium", "high"});
  if (verbosity) chat_.key("verbosity").string(*verbosity);
  Fields format(text["format"]);
  text.report_unread();
  const auto type = format["type"].one_of({"text", "json_object", "json_schema"});
  const Field other = request["response_format"];
  if (!type || type == "text") {
    if (other.is_set()) chat_.key("response_format").value(other.value());
    format.report_unread();
    return;
  }
  if (other.is_set()) other.reject("cannot go with 'text.format'. Send one.");
  chat_.key("response_format").begin_object().key("type").string(*type);
  if (type == "json_schema") {
    chat_.key("json_schema").begin_object();
    chat_.key("name").string(format["name"].string().value_or("output"));
    if (const auto strict = format["strict"].boolean()) chat_.key("strict").boolean(*strict);
    if (const auto about = format["description"].string()) chat_.key("description").string(*about);
    chat_.key("schema").value(format["schema"].required().value()).end_object();
  }
  chat_.end_object();
  format.report_unread();
}

bool Request::uses_history() const {
  return spec.store || !previous_.empty() || !spec.conversation.empty() ||
         std::ranges::any_of(input_,
                             [](const Field& item) { return item_type(item) == "item_reference"; });
}

std::string Request::translate(const Store& store) {
  if (spec.store) store.check_available();
  std::vector<Field> items = store.context(previous_, spec.conversation);
  for (const Field& given : input_) {
    items.push_back(item_type(given) == "item_reference" ? store.referenced_item(given) : given);
  }
  chat_.key("messages").begin_list();
  if (!instructions_.empty()) {
    chat_.begin_object()
        .key("role")
        .string("system")
        .key("content")
        .string(instructions_)
        .end_object();
  }
  write_turns(items, tools_, chat_);
  tools_.write(tool_choice_, parallel_calls_, chat_.end_list());
  spec.tools = std::move(tools_.tools);
  if (spec.store || !spec.conversation.empty()) {
    for (const Field& item : std::span(items).last(input_.size()))
      spec.inputs.push_back(stored_item(item));
  }
  return chat_.end_object().take();
}

}  // namespace tandem::api::responses
