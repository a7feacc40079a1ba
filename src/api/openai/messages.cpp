#include "api/openai/messages.h"

#include <algorithm>
#include <array>

#include "api/chat/reshape.h"
#include "api/openai/tools.h"
#include "text/jinja/print.h"

namespace tandem::api::openai {
namespace {

using jinja::Value;

// Claude Code starts its system prompt with this line, whose changing value would defeat the cache.
constexpr std::string_view kBillingHeader = "x-anthropic-billing-header";

struct Medium {
  std::string_view part_type;
  std::string_view name;
};
constexpr auto kMedia = std::to_array<Medium>({{"image_url", "image"},
                                               {"input_image", "image"},
                                               {"image", "image"},
                                               {"input_audio", "audio"},
                                               {"audio_url", "audio"},
                                               {"video_url", "video"},
                                               {"file", "file"}});

struct Effort {
  std::string_view name;
  int64_t tokens;
};
constexpr auto kEfforts =
    std::to_array<Effort>({{"minimal", 128}, {"low", 1024}, {"medium", 4096}, {"high", 16384}});

std::optional<std::string> copy_string(const Field& field) {
  const std::optional<std::string_view> text = field.string();
  return text ? std::optional<std::string>(*text) : std::nullopt;
}

std::string read_part(const Field& field, bool refuse_media) {
  if (field.required().is_string()) return std::string(*field.string());
  Fields part(field);
  const std::string_view type = part["type"].string().value_or("text");
  if (type == "text" || type == "input_text" || type == "output_text") {
    return *copy_string(part["text"].required());
  }
  if (type == "refusal") return *copy_string(part["refusal"].required());
  const auto* medium = std::ranges::find(kMedia, type, &Medium::part_type);
  if (medium == kMedia.end()) part["type"].expect(R"("text")");
  return omit_medium(field, medium->name, refuse_media);
}

std::vector<std::string> read_parts(const Field& content, bool refuse_media) {
  if (content.is_string()) return {*copy_string(content)};
  if (!content.is_list()) content.expect("a string or a list of text parts");
  std::vector<std::string> parts;
  for (const Field& part : content.items()) parts.push_back(read_part(part, refuse_media));
  return parts;
}

// Returns whether there was one.
bool drop_billing_header(std::vector<std::string>& parts) {
  if (parts.empty() || !parts.front().starts_with(kBillingHeader)) return false;
  std::string& first = parts.front();
  first.erase(0, first.find_first_not_of('\n', first.find('\n')));
  if (first.empty()) parts.erase(parts.begin());
  return true;
}

std::string join_lines(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != &parts.front()) text += '\n';
    text += part;
  }
  return text;
}

// Clients send arguments as JSON text, and templates expect the object.
Value read_arguments(const Field& field, jinja::JsonReader& reader) {
  if (field.value().is(Value::Type::dict)) return field.value();
  const std::string_view text = field.string().value_or("");
  if (text.empty()) return Value(jinja::Dict());
  const std::optional<Value> parsed = reader.read_generated(text);
  return parsed && parsed->is(Value::Type::dict) ? *parsed : field.value();
}

ToolCall read_function(const Field& field, jinja::JsonReader& reader) {
  Fields function(field.required());
  const Field given = function["arguments"];
  ToolCall call{std::nullopt, *copy_string(function["name"].required()),
                read_arguments(given, reader), ""};
  const bool has_text = given.is_string() && given.value().truthy();
  call.arguments_text = has_text ? *given.string() : jinja::to_json(call.arguments, {}).view();
  return call;
}

ToolCall read_tool_call(const Field& field, jinja::JsonReader& reader) {
  Fields fields(field.required());
  ToolCall call;
  if (fields["type"].one_of({"function", "custom"}) == "custom") {
    // Templates know only functions, so free text becomes the one argument of a function.
    Fields custom(fields["custom"].required());
    jinja::Dict arguments;
    arguments.set(Value::text("input", Origin::request),
                  Value::text(*custom["input"].required().string(), Origin::request));
    call.name = *custom["name"].required().string();
    call.arguments = Value(std::move(arguments));
    call.arguments_text = jinja::to_json(call.arguments, {}).view();
  } else {
    call = read_function(fields["function"], reader);
  }
  call.id = copy_string(fields["id"]);
  return call;
}

void read_assistant(Fields& fields, jinja::JsonReader& reader, Message& message) {
  for (const Field& call : fields["tool_calls"].items()) {
    message.tool_calls.push_back(read_tool_call(call, reader));
  }
  if (const Field call = fields["function_call"]; call.is_set()) {
    message.tool_calls.push_back(read_function(call, reader));
  }
  for (const std::string_view name : {"thinking", "reasoning", "reasoning_content"}) {
    if (auto reasoning = copy_string(fields[name])) message.reasoning = std::move(reasoning);
  }
  add_paragraph(message.content, fields["refusal"].string().value_or(""));
}

// Nothing, for a message that held only a billing header.
std::optional<Message> read_message(const Field& field, bool is_unanswered,
                                    jinja::JsonReader& reader) {
  Fields fields(field.required());
  const std::string_view role = *fields["role"].required().one_of(
      {"system", "developer", "user", "assistant", "tool", "function"});
  Message message;
  message.role = role == "developer" ? "system" : role == "function" ? "tool" : role;
  message.name = copy_string(fields["name"]);

  const Field content = fields["content"];
  const bool is_asked = message.role == "system" || message.role == "user";
  const bool refuse_media = is_asked && is_unanswered;
  if (content.is_set() || is_asked) {
    std::vector<std::string> parts = read_parts(content.required(), refuse_media);
    if (message.role == "system" && drop_billing_header(parts) && parts.empty()) return {};
    message.content = join_lines(parts);
  }
  // Ollama's clients send images beside the text.
  if (const Field images = fields["images"]; images.value().truthy()) {
    add_line(message.content, omit_medium(images, "image", refuse_media));
  }
  if (message.role == "assistant") read_assistant(fields, reader, message);
  if (message.role == "tool") message.tool_call_id = copy_string(fields["tool_call_id"]);
  fields.report_unread({"annotations", "cache_control", "parsed", "prefix", "partial"});
  return message;
}

Messages read_messages(Fields& body, bool continues, jinja::JsonReader& reader) {
  const std::vector<Field> items = body["messages"].required().items();
  Messages messages;
  // Anthropic's and Ollama's clients send it beside the messages.
  if (const Field system = body["system"]; system.is_set()) {
    std::vector<std::string> parts = read_parts(system, true);
    drop_billing_header(parts);
    if (const std::string text = join_lines(parts); !text.empty())
      add_to_system_message(text, messages);
  }
  const size_t answered = count_answered(items, continues, has_assistant_role);
  for (size_t index = 0; index < items.size(); ++index) {
    if (auto message = read_message(items[index], index >= answered, reader)) {
      messages.push_back(std::move(*message));
    }
  }
  if (items.empty() || messages.empty())
    body["messages"].reject("is empty. Send at least one message.");
  return messages;
}

// DeepSeek's, Mistral's and Kimi's clients mark the last message itself.
bool is_marked_as_begun(const Field& messages) {
  if (!messages.is_list() || !messages.value().truthy()) return false;
  Fields last(messages.items().back());
  return last["prefix"].boolean() == true || last["partial"].boolean() == true;
}

// No open model has a setting for it, so it is asked in words.
void read_verbosity(const Field& field, Messages& messages) {
  const auto verbosity = field.one_of({"low", "medium", "high"});
  if (verbosity == "low") add_to_system_message("Keep your answers brief.", messages);
  if (verbosity == "high") add_to_system_message("Give thorough, detailed answers.", messages);
}

// Clients say it in OpenAI's, OpenRouter's, Qwen's or Anthropic's way. The most specific wins.
void read_thinking(Fields& body, Chat& chat) {
  Fields thinking(body["thinking"]);
  Fields reasoning(body["reasoning"]);
  if (const auto type = thinking["type"].one_of({"enabled", "adaptive", "disabled"})) {
    chat.thinking = type != "disabled";
  }
  for (const Field& field : {body["enable_thinking"], reasoning["enabled"]}) {
    if (field.is_set()) chat.thinking = field.boolean();
  }
  for (const Field& field : {reasoning["effort"], body["reasoning_effort"]}) {
    const auto effort = field.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
    if (!effort) continue;
    chat.thinking = effort != "none";
    chat.reasoning_effort = *effort;
    const auto* known = std::ranges::find(kEfforts, *effort, &Effort::name);
    chat.thinking_budget = known != kEfforts.end() ? std::optional(known->tokens) : std::nullopt;
  }
  for (const Field& budget :
       {thinking["budget_tokens"], reasoning["max_tokens"], body["thinking_token_budget"]}) {
    if (budget.is_set()) chat.thinking_budget = budget.integer(0);
  }
  thinking.report_unread({"display"});
  reasoning.report_unread({"summary"});
}

}  // namespace

Chat read_chat(Fields& body, jinja::JsonReader& reader) {
  Chat chat;
  const Field continues = body["continue_final_message"];
  chat.continues = continues.boolean().value_or(is_marked_as_begun(body["messages"]));
  chat.messages = read_messages(body, chat.continues, reader);
  read_verbosity(body["verbosity"], chat.messages);
  chat.add_generation_prompt = body["add_generation_prompt"].boolean().value_or(true);
  chat.template_arguments = read_template_arguments(body["chat_template_kwargs"]);
  chat.tool_use = read_tool_use(body);
  read_thinking(body, chat);
  const Message& last = chat.messages.back();
  if (chat.continues && (last.role != "assistant" || !last.tool_calls.empty())) {
    continues.reject("needs an assistant's text as the last message. Add one, or leave this out.");
  }
  // A template would open the reasoning, which the given start has passed.
  if (chat.continues) chat.thinking = false;
  return chat;
}

}  // namespace tandem::api::openai
