#include "api/ollama/request.h"

#include <algorithm>
#include <charconv>
#include <deque>

#include "api/openai/answer_format.h"
#include "api/openai/messages.h"
#include "api/openai/settings.h"
#include "api/openai/tools.h"
#include "engine/sampling/settings.h"

namespace tandem::api::ollama {
namespace {

std::optional<double> seconds_in(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[]{
      {"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
  const double sign = text.starts_with('-') ? -1 : 1;
  if (sign < 0) text.remove_prefix(1);
  if (text.empty()) return std::nullopt;
  double seconds = 0;
  for (bool is_first = true; !text.empty(); is_first = false) {
    double count = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
    if (error != std::errc() || !(count >= 0)) return std::nullopt;
    text.remove_prefix(end - text.begin());
    if (is_first && text.empty()) return sign * count;
    const auto* unit =
        std::ranges::find_if(kUnits, [&](const auto& one) { return text.starts_with(one.first); });
    if (unit == std::end(kUnits)) return std::nullopt;
    seconds += count * unit->second;
    text.remove_prefix(unit->first.size());
  }
  return sign * seconds;
}

// Clients send every option that they know, so one that tandem lacks is reported and not refused.
void report_other_options(Fields& options, const Listed& model) {
  if (const Field window = options["num_ctx"];
      model.context() > 0 && window.integer(-1) > model.context()) {
    report_ignored(fmt::format("'{}', since the model's context has {} tokens", window.path(),
                               model.context()));
  }
  for (const auto& [name, neutral] :
       {std::pair{"mirostat", 0}, {"tfs_z", 1}, {"typical_p", 1}, {"repeat_last_n", -1}}) {
    if (options[name].number().value_or(neutral) != neutral) report_ignored(options[name]);
  }
  options.report_unread({"f16_kv", "logits_all", "low_vram", "main_gpu", "mirostat_eta",
                         "mirostat_tau", "num_batch", "num_gpu", "num_keep", "num_thread", "numa",
                         "use_mlock", "use_mmap", "vocab_only"});
}

GenerationOptions read_options(Fields& body, const Listed& model) {
  Fields given(body["options"]);
  if (given["n"].is_set()) given["n"].refuse("Send a request for each answer.");
  GenerationOptions options = openai::read_generation_options(given, given["stop"]);
  SamplingRequest& sampling = options.sampling;
  if (model.lacks_sampling()) {
    sampling.temperature = sampling.temperature.value_or(0.8);
    sampling.top_k = sampling.top_k.value_or(40);
    sampling.top_p = sampling.top_p.value_or(0.9);
  }
  // Both -1 and -2 mean no limit.
  if (const Field limit = given["num_predict"]; limit.integer(-2) > 0)
    openai::read_max_tokens(limit, 1, options);
  report_other_options(given, model);
  return options;
}

AnswerFormat read_format(const Field& field) {
  if (!field.is_set() || (field.is_string() && field.string() == "")) return {};
  if (field.is_string() && field.string() == "json") return openai::any_object_format(field);
  if (!field.value().is(jinja::Value::Type::dict)) field.expect(R"("json" or a JSON Schema)");
  AnswerFormat format;
  format.kind = grammar::OutputSpec::Answer::json_schema;
  format.rule = field.value();
  format.field = field.path();
  return format;
}

Thinking read_think(const Field& field, const Listed& model) {
  Thinking thinking;
  field.is_string() ? thinking.read_effort(field) : thinking.read_switch(field);
  // A gateway sends the switch under this name, and no worker's chat route knows Ollama's.
  thinking.enabled_field =
      model.is_tandem() ? "enable_thinking" : "chat_template_kwargs.enable_thinking";
  return thinking;
}

Content read_content(const Field& text, const Field& images, bool is_new) {
  Content content;
  for (const Field& image : images.items()) content.add(image_part(image, image.string(), is_new));
  if (const std::string_view words = text.string().value_or("");
      !words.empty() || content.parts.empty()) {
    content.add(words);
  }
  return content;
}

// A call need have no id, and a result neither an id nor a name. They are then paired in order.
class MessageReader {
 public:
  explicit MessageReader(jinja::JsonReader& reader) : reader_(reader) {}

  Message read(const Field& field, bool is_unanswered) {
    Fields fields(field.required());
    const auto role = *fields["role"].required().one_of({"system", "user", "assistant", "tool"});
    const bool is_new = is_unanswered && (role == "user" || role == "system");
    Message message =
        Message::of(role, read_content(fields["content"], fields["images"], is_new), field.path());
    if (role == "assistant") read_answer(fields, message);
    if (role == "tool") pair_result(fields, message);
    fields.report_unread({"images", "thinking", "tool_calls", "tool_call_id", "tool_name"});
    return message;
  }

 private:
  void read_answer(Fields& fields, Message& message) {
    message.reasoning = fields["thinking"].string();
    open_.clear();
    for (const Field& given : fields["tool_calls"].items()) {
      ToolCall& call = message.tool_calls.emplace_back(openai::read_tool_call(given, reader_));
      if (call.id.value_or("").empty()) call.id = fmt::format("call_{}", unnamed_++);
      open_.push_back(call);
    }
  }

  void pair_result(Fields& fields, Message& message) {
    const std::string_view id = fields["tool_call_id"].string().value_or("");
    const std::string_view name = either(fields["tool_name"], fields["name"]).string().value_or("");
    auto call = std::ranges::find(open_, std::optional<std::string>(id), &ToolCall::id);
    if (call == open_.end()) call = std::ranges::find(open_, name, &ToolCall::name);
    if (call == open_.end()) call = open_.begin();
    if (call == open_.end()) return;
    message.tool_call_id = call->id;
    open_.erase(call);
  }

  jinja::JsonReader& reader_;
  std::deque<ToolCall> open_;  // The last answer's calls that have no result yet.
  int unnamed_ = 0;
};

void read_messages(const Field& field, jinja::JsonReader& reader, Chat& chat) {
  const std::vector<Field> items = field.items();
  if (items.empty()) return;
  // As in Ollama, an assistant's text at the end is the start of the answer.
  chat.continues =
      has_assistant_role(items.back()) && !Fields(items.back())["tool_calls"].value().truthy();
  const size_t answered = count_answered(items, chat.continues, has_assistant_role);
  MessageReader messages(reader);
  for (size_t index = 0; index < items.size(); ++index)
    add_message(messages.read(items[index], index >= answered), chat.messages);
}

void read_question(Fields& body, Chat& chat) {
  const Field prompt = body["prompt"];
  const Field system = body["system"];
  if (!prompt.value().truthy() && !body["images"].value().truthy()) return;
  if (system.value().truthy())
    add_message(Message::of("system", Content::of(*system.string()), system.path()), chat.messages);
  add_message(Message::of("user", read_content(prompt, body["images"], true), prompt.path()),
              chat.messages);
}

std::string completion_body(Fields& body, const ChatRequest& request, const Listed& model) {
  for (const char* name : {"system", "images"}) {
    if (body[name].value().truthy())
      body[name].reject(model.lacks_chat()
                            ? "needs a chat template, and the model's file has none. Leave it out."
                            : "needs the chat template. Leave out 'raw' and 'suffix'.");
  }
  const GenerationOptions& options = request.options;
  JsonWriter json;
  json.begin_object().key("model").string(request.model);
  json.key("prompt").string(body["prompt"].string().value_or(""));
  if (body["suffix"].value().truthy()) json.key("suffix").string(*body["suffix"].string());
  json.key("stream").boolean(true).key("stream_options").raw(R"({"include_usage":true})");
  // That route would otherwise stop after 16 tokens.
  constexpr int64_t kUnknownContext = 4096;
  json.key("max_tokens")
      .integer(options.max_tokens.value_or(
          model.is_tandem() && model.context() > 0 ? model.context() : kUnknownContext));
  for_each_sampling_setting([&](const auto& setting) {
    if (const auto value = options.sampling.*setting.requested)
      json.key(setting.name).raw(fmt::to_string(*value));
  });
  if (options.sampling.seed) json.key("seed").integer(*options.sampling.seed);
  json.key("stop").begin_list();
  for (const std::string& stop : options.stop_strings) json.string(stop);
  json.end_list();
  // These are tandem's own options, whose names are the same there.
  Fields given(body["options"]);
  for (const char* name : {"logit_bias", "min_tokens", "stop_token_ids", "ignore_eos", "cache_salt",
                           "include_stop_str_in_output", "skip_special_tokens"}) {
    if (given[name].is_set()) json.key(name).value(given[name].value());
  }
  if (!request.format.field.empty()) {
    json.key("response_format").begin_object().key("type").string("json_schema");
    json.key("json_schema").begin_object().key("name").string(request.format.name);
    json.key("schema").value(request.format.rule).end_object().end_object();
  }
  return json.end_object().take();
}

void refuse_other_fields(Fields& body) {
  constexpr std::string_view kUseOpenAi = "Send it to /v1/chat/completions.";
  for (const auto& [name, cure] :
       {std::pair<std::string_view, std::string_view>{"context", "Send the turns to /api/chat."},
        {"template", "Set 'raw', and write the whole prompt."},
        {"logprobs", kUseOpenAi},
        {"top_logprobs", kUseOpenAi}}) {
    if (body[name].value().truthy()) body[name].refuse(cure);
  }
  // A prompt is never cut, which is what false asks for.
  for (const char* name : {"truncate", "shift"}) {
    if (body[name].value().truthy()) report_ignored(body[name]);
  }
  body.report_unread({"images", "system"});
}

}  // namespace

std::optional<KeepAlive> read_keep_alive(const Field& field) {
  if (!field.is_set()) return std::nullopt;
  const std::optional<double> seconds =
      field.is_string() ? seconds_in(*field.string()) : field.number();
  if (!seconds) field.expect(R"(seconds, or a duration such as "5m")");
  return KeepAlive::of_seconds(*seconds);
}

Request read_request(std::string_view body, bool is_chat, const Catalog& catalog) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields fields = Fields::parse(body, reader);
  const Listed& model = catalog.find(fields["model"]);
  Request request;
  request.model = *fields["model"].string();
  request.served_name = model.name();
  request.is_loaded = model.is_loaded();
  request.is_tandem = model.is_tandem();
  request.is_chat = is_chat;
  request.stream = fields["stream"].boolean().value_or(true);
  request.keep_alive = read_keep_alive(fields["keep_alive"]);

  ChatRequest chat;
  chat.model = model.name();
  chat.bytes = body.size();
  chat.options = read_options(fields, model);
  chat.format = read_format(fields["format"]);
  chat.chat.thinking = read_think(fields["think"], model);
  if (is_chat) {
    if (fields["system"].value().truthy()) fields["system"].refuse("Send it as a message.");
    if (fields["images"].value().truthy()) fields["images"].refuse("Put them in a message.");
    read_messages(fields["messages"], reader, chat.chat);
    chat.chat.tool_use = openai::read_tool_use(fields);
  } else if (const bool has_suffix = fields["suffix"].value().truthy();
             fields["raw"].boolean().value_or(false) || has_suffix || model.lacks_chat()) {
    if (model.lacks_modelfile_prompt() && fields["prompt"].value().truthy() && !has_suffix &&
        !fields["raw"].boolean().value_or(false)) {
      fields["prompt"].reject(
          "needs the TEMPLATE or SYSTEM of the model's Modelfile, and its GGUF file has no chat "
          "template to stand in. Pull a newer copy, or set 'raw' and write the whole prompt.");
    }
    if (fields["prompt"].value().truthy() || has_suffix)
      request.work = Request::Completion{completion_body(fields, chat, model)};
  } else {
    chat.messages_field = "prompt";
    read_question(fields, chat.chat);
  }
  refuse_other_fields(fields);
  if (!chat.chat.messages.empty()) request.work = std::move(chat);
  return request;
}

}  // namespace tandem::api::ollama
