#include "api/chat.h"

#include <algorithm>
#include <array>

#include "api/warnings.h"

namespace tandem::api {
namespace {

using jinja::Dict;
using jinja::Value;

constexpr std::string_view kParagraphBreak = "\n\n";

// Templates know the switch by one of these names.
constexpr auto kThinkingSwitches = std::to_array<std::string_view>({"enable_thinking", "thinking"});

constexpr auto kReservedVariables = std::to_array<std::string_view>(
    {"messages", "tools", "add_generation_prompt", "continue_final_message", "chat_template"});

void set(Dict& dict, std::string_view key, Value value) {
  dict.set(Value::text(key), std::move(value));
}

void set_text(Dict& dict, std::string_view key, const std::optional<std::string>& text) {
  if (text) set(dict, key, Value::text(*text, Origin::request));
}

void set_all(Dict& dict, const Value& arguments) {
  if (!arguments.is(Value::Type::dict)) return;
  for (const auto& [key, value] : arguments.dict().entries()) dict.set(key, value);
}

Value to_value(const ToolCall& call) {
  Dict function;
  set_text(function, "name", call.name);
  set(function, "arguments", call.arguments);
  Dict dict;
  set_text(dict, "id", call.id);
  set_text(dict, "type", "function");
  set(dict, "function", Value(std::move(function)));
  return Value(std::move(dict));
}

Value to_value(const Message& message) {
  Dict dict;
  set_text(dict, "role", message.role);
  set_text(dict, "content", message.content);
  set_text(dict, "name", message.name);
  set_text(dict, "reasoning_content", message.reasoning);
  set_text(dict, "tool_call_id", message.tool_call_id);
  std::vector<Value> calls;
  calls.reserve(message.tool_calls.size());
  for (const ToolCall& call : message.tool_calls) calls.push_back(to_value(call));
  if (!calls.empty()) set(dict, "tool_calls", Value(std::move(calls)));
  return Value(std::move(dict));
}

bool sets_thinking(const Value& arguments) {
  return arguments.is(Value::Type::dict) &&
         std::ranges::any_of(kThinkingSwitches, [&](std::string_view name) {
           return arguments.dict().find(name) != nullptr;
         });
}

// Its models know only three.
std::optional<std::string> harmony_effort(const Chat& chat) {
  if (chat.thinking == false || chat.reasoning_effort == "minimal") return "low";
  if (chat.reasoning_effort == "xhigh" || chat.reasoning_effort == "max") return "high";
  return chat.reasoning_effort;
}

void add_paragraph(Message& message, const Message& next) {
  if (!message.content->empty() && !next.content->empty()) *message.content += kParagraphBreak;
  *message.content += *next.content;
}

void show_tools(const std::vector<Tool>& tools, const ChatTemplate& chat_template,
                std::vector<Message>& messages, Dict& variables) {
  const Markup& markup = chat_template.markup();
  if (!markup.template_has_tools && (!tools.empty() || !chat_template.reads_tool_calls())) {
    if (!tools.empty()) {
      warn_rarely(
          "the chat template has no known format for tools, so the system message has them");
    }
    write_tools_as_text(tools, messages);
    return;
  }
  if (markup.tools == ToolFormat::mistral || markup.tools == ToolFormat::mistral_named) {
    shorten_call_ids(messages);
  }
  const bool is_harmony = markup.tools == ToolFormat::harmony;
  if (is_harmony) separate_calls(messages);
  if (markup.tools == ToolFormat::gemma) keep_turn_open(messages);
  std::vector<Value> definitions;
  definitions.reserve(tools.size());
  for (const Tool& tool : tools)
    definitions.push_back(is_harmony ? with_defaults_as_text(tool.definition) : tool.definition);
  if (!tools.empty()) set(variables, "tools", Value(std::move(definitions)));
}

}  // namespace

Value Chat::variables(const ServedModel& model) const {
  Dict dict;
  set_all(dict, model.template_arguments);
  if (thinking && !sets_thinking(template_arguments)) {
    for (const std::string_view name : kThinkingSwitches) set(dict, name, *thinking);
  }
  const bool is_harmony =
      model.chat_template && model.chat_template->markup().tools == ToolFormat::harmony;
  set_text(dict, "reasoning_effort", is_harmony ? harmony_effort(*this) : reasoning_effort);
  set_all(dict, template_arguments);
  set(dict, "add_generation_prompt", add_generation_prompt);

  std::vector<Message> turns = fold_system_messages(messages);
  if (model.chat_template) show_tools(tool_use.tools, *model.chat_template, turns, dict);
  std::vector<Value> list;
  list.reserve(turns.size());
  for (const Message& message : turns) list.push_back(to_value(message));
  set(dict, "messages", Value(std::move(list)));
  return Value(std::move(dict));
}

std::vector<Message> fold_system_messages(std::vector<Message> messages) {
  std::vector<Message> folded;
  bool last_was_system = false;  // And is now a user turn, unless the next turn takes it in.
  for (Message& message : messages) {
    if (message.role == "system" && !folded.empty()) {
      if (folded.back().role != "assistant") {
        add_paragraph(folded.back(), message);
        continue;
      }
      message.role = "user";
      folded.push_back(std::move(message));
      last_was_system = true;
      continue;
    }
    if (std::exchange(last_was_system, false) && message.role != "assistant") {
      add_paragraph(folded.back(), message);
      message.content = std::move(folded.back().content);
      folded.pop_back();
    }
    folded.push_back(std::move(message));
  }
  return folded;
}

std::string omit_medium(const Field& field, std::string_view medium, bool is_new) {
  if (is_new) field.refuse(fmt::format("This server reads only text. Take the {} out.", medium));
  std::string note = fmt::format("[{} omitted]", medium);
  warn_rarely(fmt::format("part of a conversation's history was replaced by \"{}\"", note));
  return note;
}

Value read_template_arguments(const Field& field) {
  if (!field.is_set()) return {};
  Dict arguments;
  for (const auto& [key, member] : Fields(field).unread()) {
    // In place of "bos_token" and its like, a request's text would not be a control token.
    if (key.ends_with("_token") || std::ranges::count(kReservedVariables, key) != 0) {
      member.reject("is not an argument that can be given to the template. Leave it out.");
    }
    arguments.set(Value::text(key, Origin::request), member.value());
  }
  return Value(std::move(arguments));
}

}  // namespace tandem::api
