#include "api/openai/messages.h"

#include <algorithm>
#include <array>

#include "api/openai/answer_format.h"
#include "api/openai/settings.h"
#include "api/openai/tools.h"
#include "text/jinja/print.h"

namespace tandem::api::openai {
namespace {

using jinja::Value;

struct Medium {
  std::string_view part_type;
  std::string_view name;
};
constexpr auto kMedia = std::to_array<Medium>(
    {{"input_audio", "audio"}, {"audio_url", "audio"}, {"video_url", "video"}, {"file", "file"}});

std::optional<std::string> copy_string(const Field& field) {
  const std::optional<std::string_view> text = field.string();
  return text ? std::optional<std::string>(*text) : std::nullopt;
}

// Clients give the URL within an object, or in its place.
ContentPart read_image(const Field& field, bool is_new) {
  Fields part(field);
  const Field given = part["image_url"].is_set() ? part["image_url"] : part["image"];
  if (given.is_string() || !given.is_set())
    return image_part(field, given.string(), is_new, part["detail"].string() == "low");
  Fields image(given);
  return image_part(field, image["url"].string(), is_new, image["detail"].string() == "low");
}

ContentPart read_part(const Field& field, bool refuse_media) {
  const auto text = [](const Field& given) {
    return ContentPart{ContentPart::Kind::text, *copy_string(given.required())};
  };
  if (field.required().is_string()) return text(field);
  Fields part(field);
  const std::string_view type = part["type"].string().value_or("text");
  if (type == "text" || type == "input_text" || type == "output_text") return text(part["text"]);
  if (type == "refusal") return text(part["refusal"]);
  if (type == "image_url" || type == "input_image" || type == "image")
    return read_image(field, refuse_media);
  const auto* medium = std::ranges::find(kMedia, type, &Medium::part_type);
  if (medium == kMedia.end()) part["type"].expect(R"("text" or "image_url")");
  return omit_medium(field, medium->name, refuse_media);
}

Content read_content(const Field& field, bool refuse_media) {
  if (field.is_string()) return Content::of(*field.string());
  if (!field.is_list()) field.expect("a string or a list of parts");
  Content content;
  for (const Field& part : field.items()) content.add(read_part(part, refuse_media));
  return content;
}

ToolCall read_function(const Field& field, std::optional<std::string> id,
                       jinja::JsonReader& reader) {
  Fields function(field.required());
  std::string name = *copy_string(function["name"].required());
  const Field given = function["arguments"];
  if (given.value().is(Value::Type::dict))
    return ToolCall::of(std::move(id), std::move(name), given.value());
  return ToolCall::parse(std::move(id), std::move(name), given.string().value_or(""), reader);
}

}  // namespace

ToolCall read_tool_call(const Field& field, jinja::JsonReader& reader) {
  Fields fields(field.required());
  if (fields["type"].one_of({"function", "custom"}) != "custom")
    return read_function(fields["function"], copy_string(fields["id"]), reader);
  Fields custom(fields["custom"].required());
  const std::string_view input = *custom["input"].required().string();
  return ToolCall::custom(copy_string(fields["id"]), *copy_string(custom["name"].required()),
                          input);
}

namespace {

void read_assistant(Fields& fields, jinja::JsonReader& reader, Message& message) {
  for (const Field& call : fields["tool_calls"].items()) {
    message.tool_calls.push_back(read_tool_call(call, reader));
  }
  if (const Field call = fields["function_call"]; call.is_set()) {
    message.tool_calls.push_back(read_function(call, std::nullopt, reader));
  }
  for (const std::string_view name : {"thinking", "reasoning", "reasoning_content"}) {
    if (auto reasoning = copy_string(fields[name])) message.reasoning = std::move(reasoning);
  }
  if (const auto refusal = fields["refusal"].string()) {
    std::string text = message.content.text();
    add_paragraph(text, *refusal);
    message.content = Content::of(text);
  }
}

Message read_message(const Field& field, bool is_unanswered, jinja::JsonReader& reader) {
  Fields fields(field.required());
  const std::string_view role = *fields["role"].required().one_of(
      {"system", "developer", "user", "assistant", "tool", "function"});
  Message message;
  message.field = field.path();
  message.role = role == "developer" ? "system" : role == "function" ? "tool" : role;
  message.name = copy_string(fields["name"]);

  const Field content = fields["content"];
  const bool is_asked = message.role == "system" || message.role == "user";
  const bool refuse_media = is_asked && is_unanswered;
  if (content.is_set() || is_asked)
    message.content = read_content(content.required(), refuse_media);
  // Ollama's clients send images beside the text.
  if (const Field images = fields["images"]; images.value().truthy()) {
    Content before;
    for (const Field& image : images.items())
      before.add(image_part(image, image.string(), refuse_media));
    for (ContentPart& part : message.content.parts) {
      if (!part.text.empty()) before.add(std::move(part));
    }
    message.content = std::move(before);
  }
  if (message.role == "assistant") read_assistant(fields, reader, message);
  if (message.role == "tool") message.tool_call_id = copy_string(fields["tool_call_id"]);
  fields.report_unread({"annotations", "cache_control", "parsed", "prefix", "partial"});
  return message;
}

Messages read_messages(Fields& body, bool continues, jinja::JsonReader& reader) {
  const std::vector<Field> items = body["messages"].required().items();
  Messages messages;
  // Anthropic's and Ollama's clients send the system prompt beside the messages.
  if (const Field system = body["system"]; system.is_set()) {
    Content content = read_content(system, true);
    if (!content.text().empty())
      add_message(Message::of("system", std::move(content), system.path()), messages);
  }
  const size_t answered = count_answered(items, continues, has_assistant_role);
  for (size_t index = 0; index < items.size(); ++index) {
    add_message(read_message(items[index], index >= answered, reader), messages);
  }
  if (items.empty() || messages.empty())
    body["messages"].reject("is empty. Send at least one message.");
  return messages;
}

// Some APIs ask to continue the last message with a flag on that message itself.
bool is_marked_as_begun(const Field& messages) {
  if (!messages.is_list() || !messages.value().truthy()) return false;
  Fields last(messages.items().back());
  return last["prefix"].boolean() == true || last["partial"].boolean() == true;
}

void read_template_fields(Fields& body, ChatRequest& request) {
  request.model = body["model"].string().value_or("");
  request.chat.template_arguments = read_template_arguments(body["chat_template_kwargs"]);
  request.add_special_tokens = body["add_special_tokens"].boolean().value_or(false);
}

}  // namespace

Thinking read_thinking(Fields& body) {
  Thinking thinking;
  Fields anthropic(body["thinking"]);
  Fields reasoning(body["reasoning"]);
  if (const auto type = anthropic["type"].one_of({"enabled", "adaptive", "disabled"}))
    thinking.enabled = type != "disabled";
  for (const Field& field : {body["enable_thinking"], reasoning["enabled"]})
    thinking.read_switch(field);
  for (const Field& field : {reasoning["effort"], body["reasoning_effort"]})
    thinking.read_effort(field);
  for (const Field& field :
       {anthropic["budget_tokens"], reasoning["max_tokens"], body["thinking_token_budget"]})
    thinking.read_budget(field);
  anthropic.report_unread({"display"});
  reasoning.report_unread({"summary", "generate_summary"});
  return thinking;
}

ChatRequest read_chat_prompt(Fields& body, jinja::JsonReader& reader) {
  ChatRequest request;
  Chat& chat = request.chat;
  const Field continues = body["continue_final_message"];
  chat.continues = continues.boolean().value_or(is_marked_as_begun(body["messages"]));
  chat.messages = read_messages(body, chat.continues, reader);
  chat.verbosity = body["verbosity"].one_of({"low", "medium", "high"});
  chat.add_generation_prompt = body["add_generation_prompt"].boolean().value_or(true);
  read_template_fields(body, request);
  chat.tool_use = read_tool_use(body);
  chat.thinking = read_thinking(body);
  const Message& last = chat.messages.back();
  if (chat.continues && (last.role != "assistant" || !last.tool_calls.empty())) {
    continues.reject("needs an assistant's text as the last message. Add one, or leave this out.");
  }
  request.format = read_answer_format(body, reader);
  return request;
}

ChatRequest read_borrowed_fields(Fields& body, const Field& stop) {
  constexpr std::string_view kUseChat = "Send it to /v1/chat/completions.";
  if (body["n"].integer(1) > 1) body["n"].refuse(kUseChat);
  for (const char* name :
       {"logprobs", "top_logprobs", "return_token_ids", "continue_final_message"}) {
    if (body[name].value().truthy()) body[name].refuse(kUseChat);
  }
  ChatRequest request;
  read_template_fields(body, request);
  request.options = read_generation_options(body, stop);
  return request;
}

}  // namespace tandem::api::openai
