#include "gateway/relay/chat_body.h"

#include <algorithm>
#include <cmath>

#include "engine/sampling/settings.h"
#include "json/writer.h"

namespace tandem::gateway {
namespace {

using Answer = grammar::OutputSpec::Answer;
using Calls = grammar::OutputSpec::Calls;

void write_content(const api::Content& content, bool with_images, JsonWriter& json) {
  // Every server takes a message's content as one text, and not all take a list.
  if (!with_images || !content.has_images()) {
    json.string(content.text());
    return;
  }
  json.begin_list();
  for (const api::ContentPart& part : content.parts) {
    json.begin_object().key("type");
    if (part.kind == api::ContentPart::Kind::image) {
      json.string("image_url").key("image_url").begin_object().key("url").string(part.text);
      if (part.low_detail) json.key("detail").string("low");
      json.end_object();
    } else {
      json.string("text").key("text").string(part.as_text());
    }
    json.end_object();
  }
  json.end_list();
}

void write_message(const api::Message& message, bool with_images, JsonWriter& json) {
  json.begin_object().key("role").string(message.role);
  write_content(message.content, with_images, json.key("content"));
  if (message.name) json.key("name").string(*message.name);
  if (message.reasoning) json.key("reasoning_content").string(*message.reasoning);
  if (message.tool_call_id) json.key("tool_call_id").string(*message.tool_call_id);
  if (!message.tool_calls.empty()) {
    json.key("tool_calls").begin_list();
    for (const api::ToolCall& call : message.tool_calls) {
      json.begin_object();
      if (call.id) json.key("id").string(*call.id);
      json.key("type").string("function").key("function").begin_object();
      json.key("name")
          .string(call.name)
          .key("arguments")
          .string(call.arguments_text)
          .end_object()
          .end_object();
    }
    json.end_list();
  }
  json.end_object();
}

void write_tool_choice(const api::ToolUse& use, JsonWriter& json) {
  const auto write_allowed = [&] {
    for (const api::Tool& tool : use.tools) {
      if (!tool.allowed) continue;
      json.begin_object().key("type").string("function").key("function").begin_object();
      json.key("name").string(tool.name).end_object().end_object();
    }
  };
  const auto allowed = std::ranges::count(use.tools, true, &api::Tool::allowed);
  if (allowed == 1 && use.calls == Calls::required && !use.parallel) {
    json.key("tool_choice");
    write_allowed();
    return;
  }
  const char* mode = use.calls == Calls::none       ? "none"
                     : use.calls == Calls::required ? "required"
                                                    : "auto";
  if (allowed < std::ssize(use.tools)) {
    json.key("tool_choice").begin_object().key("type").string("allowed_tools");
    json.key("allowed_tools").begin_object().key("mode").string(mode).key("tools").begin_list();
    write_allowed();
    json.end_list().end_object().end_object();
  } else if (use.calls != Calls::optional) {
    json.key("tool_choice").string(mode);
  }
  if (!use.parallel) json.key("parallel_tool_calls").boolean(false);
}

void write_tools(const api::ToolUse& use, bool with_grammars, JsonWriter& json) {
  if (use.tools.empty()) return;
  json.key("tools").begin_list();
  for (const api::Tool& tool : use.tools) {
    json.begin_object().key("type").string("function");
    if (tool.deferred) json.key("defer_loading").boolean(true);
    if (with_grammars && !tool.input_grammar.empty()) {
      json.key("input_grammar").string(tool.input_grammar);
    } else if (!tool.input_grammar.empty()) {
      api::report_ignored("a custom tool's Lark grammar, which this model's server cannot enforce");
    }
    json.key("function").begin_object().key("name").string(tool.name);
    json.key("description").string(tool.description).key("parameters").value(tool.parameters);
    json.key("strict").boolean(tool.strict).end_object().end_object();
  }
  json.end_list();
  write_tool_choice(use, json);
}

void write_response_format(const api::AnswerFormat& format, JsonWriter& json) {
  if (format.kind != Answer::json_schema) return;
  json.key("response_format")
      .begin_object()
      .key("type")
      .string(format.is_any_object ? "json_object" : "json_schema");
  if (!format.is_any_object) {
    json.key("json_schema").begin_object().key("name").string(format.name);
    if (format.strict) json.key("strict").boolean(*format.strict);
    if (format.description) json.key("description").value(format.description->value());
    json.key("schema").value(format.rule).end_object();
  }
  json.end_object();
}

// OpenAI has no field for these settings, and servers differ in theirs. So each is sent under the
// name that the client chose for it, such as "reasoning.enabled".
void write_extensions(const api::ChatRequest& request, JsonWriter& json) {
  using jinja::Value;
  std::map<std::string_view, jinja::Dict> objects;
  const auto write = [&](std::string_view path, const Value& value) {
    const size_t dot = path.find('.');
    if (dot == std::string_view::npos) {
      json.key(path).value(value);
    } else {
      objects[path.substr(0, dot)].set(Value::text(path.substr(dot + 1)), value);
    }
  };
  const api::Thinking& thinking = request.chat.thinking;
  if (const std::optional<bool> enabled = thinking.enabled) {
    const bool is_worded = thinking.enabled_field == api::Thinking::kTypeField;
    write(thinking.enabled_field,
          is_worded ? Value::text(*enabled ? "enabled" : "disabled") : Value(*enabled));
  }
  if (thinking.budget) write(thinking.budget_field, *thinking.budget);
  const api::AnswerFormat& format = request.format;
  if (format.kind != Answer::text && format.kind != Answer::json_schema)
    write(format.field, format.rule);
  for (auto& [name, members] : objects) json.key(name).value(Value(std::move(members)));
}

void write_prompt(const api::ChatRequest& request, bool with_images, bool for_tandem,
                  JsonWriter& json) {
  const api::Chat& chat = request.chat;
  if (!request.model.empty()) json.key("model").string(request.model);
  json.key("messages").begin_list();
  for (const api::Message& message : chat.messages) write_message(message, with_images, json);
  json.end_list();
  if (chat.continues) json.key("continue_final_message").boolean(true);
  if (!chat.add_generation_prompt) json.key("add_generation_prompt").boolean(false);
  if (request.add_special_tokens) json.key("add_special_tokens").boolean(true);
  if (chat.template_arguments.truthy())
    json.key("chat_template_kwargs").value(chat.template_arguments);
  if (chat.verbosity) json.key("verbosity").string(*chat.verbosity);
  if (chat.thinking.effort) json.key("reasoning_effort").string(*chat.thinking.effort);
  write_tools(chat.tool_use, for_tandem, json);
  write_response_format(request.format, json);
  write_extensions(request, json);
}

// Hosted APIs want some of these to be integers.
void write_number(double value, JsonWriter& json) {
  std::trunc(value) == value ? json.integer(static_cast<int64_t>(value)) : json.number(value);
}

void write_sampling(const api::GenerationOptions& options, JsonWriter& json) {
  for_each_sampling_setting([&](const auto& setting) {
    if (const auto& value = options.sampling.*setting.requested)
      json.key(setting.name).value(jinja::Value(*value));
  });
  if (const std::optional<int64_t> seed = options.sampling.seed) {
    // -1 would ask for a random seed, so those bits are written unsigned.
    json.key("seed").raw(seed == -1 ? std::to_string(UINT64_MAX) : std::to_string(*seed));
  }
  if (options.logit_bias.empty()) return;
  json.key("logit_bias").begin_object();
  for (const auto& [token, bias] : options.logit_bias)
    write_number(bias, json.key(std::to_string(token)));
  json.end_object();
}

void write_ending(const api::GenerationOptions& options, JsonWriter& json) {
  if (const std::optional<int64_t> limit = options.max_tokens) {
    // Not every server takes 0, so a prompt that is only to be cached asks for one token too.
    json.key(options.max_tokens_field == "max_tokens" ? "max_tokens" : "max_completion_tokens")
        .integer(std::max<int64_t>(*limit, 1));
    if (limit == 0) json.key("prompt_cache_options").raw(R"({"prewarm":true})");
  }
  if (options.min_tokens > 0) json.key("min_tokens").integer(options.min_tokens);
  if (!options.stop_strings.empty()) {
    json.key("stop").begin_list();
    for (const std::string& stop : options.stop_strings) json.string(stop);
    json.end_list();
  }
  if (!options.stop_tokens.empty()) json.key("stop_token_ids").token_ids(options.stop_tokens);
  if (options.ignore_eos) json.key("ignore_eos").boolean(true);
  if (options.keep_stop) json.key("include_stop_str_in_output").boolean(true);
  if (options.keep_special) json.key("skip_special_tokens").boolean(false);
}

}  // namespace

ChatBody::ChatBody(const api::ChatRequest& request, bool with_images, bool for_tandem) {
  const api::GenerationOptions& options = request.options;
  JsonWriter json;
  write_prompt(request, with_images, for_tandem, json.begin_object());
  if (!request.only_counts) {
    json.key("stream")
        .boolean(true)
        .key("stream_options")
        .begin_object()
        .key("include_usage")
        .boolean(true);
    if (request.needs_early_usage) json.key("continuous_usage_stats").boolean(true);
    json.end_object();
    write_sampling(options, json);
    write_ending(options, json);
    if (!options.cache_salt.empty()) json.key("cache_salt").string(options.cache_salt);
  }
  json_ = json.end_object().take();

  client_fields_ = {{"messages", request.messages_field},
                    {"tools", "tools"},
                    {"tool_choice", "tool_choice"},
                    {"max_tokens", options.max_tokens_field},
                    {"max_completion_tokens", options.max_tokens_field},
                    {"stop", options.stop_field},
                    {"reasoning_effort", request.chat.thinking.effort_field}};
  if (!request.format.field.empty()) client_fields_["response_format"] = request.format.field;
  if (const auto& description = request.format.description)
    client_fields_["response_format.json_schema.description"] = description->path();
  for (size_t index = 0; index < request.chat.messages.size(); ++index) {
    const api::Message& message = request.chat.messages[index];
    client_fields_[fmt::format("messages[{}]", index)] = message.field;
    for (size_t part = 0; part < message.content.parts.size(); ++part) {
      if (const std::string& field = message.content.parts[part].field; !field.empty())
        client_fields_[fmt::format("messages[{}].content[{}]", index, part)] = field;
    }
  }
}

http::StatusError ChatBody::for_client(const http::StatusError& error) const {
  // The longest prefix of the path that the client has a name for stands for the whole path.
  std::string_view path = error.field;
  while (!path.empty() && !client_fields_.contains(path)) {
    const size_t last_step = path.find_last_of(".[");
    path = path.substr(0, last_step == std::string_view::npos ? 0 : last_step);
  }
  if (path.empty()) return error;
  const std::string& own = client_fields_.find(path)->second;
  std::string message = error.what();
  const size_t quote = message.find(fmt::format("'{}'", error.field));
  if (quote != std::string::npos) message.replace(quote + 1, error.field.size(), own);
  http::StatusError restated(error.status, error.code, message, error.retry_seconds);
  restated.field = own;
  return restated;
}

std::string ChatBody::for_client(std::string notice) const {
  for (const auto& [path, own] : client_fields_) {
    const size_t quote = notice.find(fmt::format("the field '{}'", path));
    if (quote != std::string::npos)
      return notice.replace(notice.find('\'', quote) + 1, path.size(), own);
  }
  return notice;
}

}  // namespace tandem::gateway
