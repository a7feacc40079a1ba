#include "api/chat/chat.h"

#include <algorithm>
#include <array>

#include "api/chat/reshape.h"
#include "api/chat/reshape_calls.h"
#include "api/chat/shown_schema.h"
#include "api/field.h"
#include "serving/warnings.h"

namespace tandem::api {
namespace {

using jinja::Dict;
using jinja::Value;

// Templates call the switch for reasoning by one of these names.
constexpr auto kThinkingSwitches = std::to_array<std::string_view>({"enable_thinking", "thinking"});

constexpr auto kReservedVariables = std::to_array<std::string_view>(
    {"messages", "tools", "add_generation_prompt", "continue_final_message", "chat_template"});

void set(Dict& dict, std::string_view key, Value value) {
  dict.set(Value::text(key), std::move(value));
}

void set_text(Dict& dict, std::string_view key, const std::optional<std::string>& text) {
  if (text) set(dict, key, Value::text(*text, Origin::request));
}

void set_thinking(Dict& dict, bool is_on, const ServedModel& model) {
  for (const std::string_view name : kThinkingSwitches) set(dict, name, is_on);
  const std::string_view mode =
      model.chat_template ? model.chat_template->markup().tools->quirks.thinking_mode_variable : "";
  if (!mode.empty()) set(dict, mode, Value::text(is_on ? "enabled" : "disabled"));
}

// A switch for reasoning also counts under its other names, unless the arguments set those too.
void set_all(Dict& dict, const Value& arguments, const ServedModel& model) {
  if (!arguments.is(Value::Type::dict)) return;
  for (const std::string_view name : kThinkingSwitches) {
    const Value* given = arguments.dict().find(name);
    if (given != nullptr && given->is(Value::Type::boolean))
      set_thinking(dict, given->truthy(), model);
  }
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

Value to_value(const TemplateMessage& message, ChatImages& images) {
  Dict dict;
  set_text(dict, "role", message.role);
  // The template decides whether calls go with "" or with null.
  if (!message.content.empty() || message.tool_calls.empty()) {
    MarkedText content = images.show(message.content);
    if (!content.empty() && !message.appendix.empty()) content.append("\n\n", Origin::trusted);
    content.append(message.appendix);
    set(dict, "content", Value(std::move(content)));
  }
  set_text(dict, "name", message.name);
  set_text(dict, "reasoning_content", message.reasoning);
  set_text(dict, "tool_call_id", message.tool_call_id);
  for (const auto& [key, text] : message.other_fields) set_text(dict, key, text);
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

// Reasoning is off when the client gives the start of the answer, since the template would
// otherwise open a reasoning block before that text.
std::optional<bool> thinks(const Chat& chat) {
  return chat.continues ? false : chat.thinking.is_on();
}

// Returns the nearest effort that the template takes, or the higher of two that are equally near.
std::optional<std::string> effort_for(const Chat& chat, const FormatQuirks& quirks,
                                      const TemplateTraits& traits) {
  std::optional<std::string> wanted = chat.thinking.effort;
  std::vector<std::string_view> known = traits.efforts;
  if (!quirks.efforts.empty()) {
    known.assign(quirks.efforts.begin(), quirks.efforts.end());
    if (thinks(chat) == false) wanted = known.front();
  }
  if (wanted != "none") std::erase(known, "none");
  if (!wanted || known.empty()) return std::nullopt;
  const auto rank = [](std::string_view effort) {
    return std::ranges::find(kReasoningEfforts, effort) - kReasoningEfforts.begin();
  };
  return std::string(std::ranges::min(known, {}, [&](std::string_view effort) {
    return std::pair(std::abs(rank(effort) - rank(*wanted)), -rank(effort));
  }));
}

Value tool_list(const std::vector<const Tool*>& tools, const FormatQuirks& quirks,
                const TemplateTraits& traits) {
  std::vector<Value> definitions;
  for (const Tool* tool : tools) {
    Dict definition;
    set(definition, "type", Value::text("function"));
    set(definition, "function", shown_tool(*tool, quirks, traits).function());
    definitions.emplace_back(std::move(definition));
  }
  return Value(std::move(definitions));
}

// Gives the template its messages, its tools and an effort, each in a form that it takes.
void fit_to_template(const Chat& chat, const ChatTemplate& chat_template,
                     TemplateMessages& messages, Dict& variables) {
  const Markup& markup = chat_template.markup();
  const FormatQuirks& quirks = markup.tools->quirks;
  const std::vector<const Tool*> tools = chat.tool_use.listed();
  const bool lists_tools = !tools.empty() && markup.template_has_tools;
  const TemplateTraits& traits = chat_template.traits(lists_tools);
  const bool drops_calls = markup.template_has_tools && !traits.shows_calls &&
                           (markup.tools->write_calls != nullptr || quirks.calls_in_metadata);
  const bool shows_calls = !drops_calls && (lists_tools || (tools.empty() && traits.shows_calls));
  set_text(variables, quirks.effort_variable, effort_for(chat, quirks, traits));
  if (lists_tools) set(variables, "tools", tool_list(tools, quirks, traits));
  if (lists_tools && markup.tools->declare_tools != nullptr) markup.tools->declare_tools(variables);
  if (!tools.empty() && !lists_tools) {
    serving::warn_rarely(
        "the chat template has no known format for tools, so the system message has them");
  }
  if (!traits.shows_names && std::ranges::any_of(messages, [](const TemplateMessage& message) {
        return message.name && message.role != "tool";
      })) {
    report_ignored("the field 'messages[].name', which the chat template does not show");
  }

  fold_system_messages(messages);
  pair_results(messages);
  if (shows_calls) {
    complete_calls(quirks, traits, messages);
  } else if (!drops_calls) {
    write_tools_as_text(tools, messages);
  }
  fit_roles(traits, messages);
  if (shows_calls) fit_calls(quirks, traits, messages);
  if (drops_calls) write_calls_for_template(*markup.tools, messages);
  if (lists_tools && quirks.tools_in_system_message) put_tools_in_system_message(tools, messages);
  if (lists_tools && !traits.lists_tools && markup.tools->describe_tools != nullptr)
    describe_tools_for_template(*markup.tools, tools, messages);
}

}  // namespace

bool Chat::has_images() const {
  return std::ranges::any_of(messages,
                             [](const Message& message) { return message.content.has_images(); });
}

Value Chat::variables(const ServedModel& model, ChatImages& images) const {
  Dict dict;
  set_all(dict, model.template_arguments, model);
  if (const std::optional<bool> is_on = thinks(*this);
      is_on && !sets_thinking(template_arguments)) {
    set_thinking(dict, *is_on, model);
  }
  // The start of an answer that is to be continued is not reshaped with the other turns.
  TemplateMessages turns;
  for (const Message& message : std::span(messages).first(messages.size() - (continues ? 1 : 0))) {
    turns.push_back(TemplateMessage::of(message, images.text_of(message.content)));
  }
  if (!model.default_system.empty() && (turns.empty() || turns.front().role != "system"))
    add_to_system_message(model.default_system, turns);
  // No open model has a setting for verbosity, so it is asked for in words.
  if (verbosity == "low") add_to_system_message("Keep your answers brief.", turns);
  if (verbosity == "high") add_to_system_message("Give thorough, detailed answers.", turns);
  if (model.chat_template) fit_to_template(*this, *model.chat_template, turns, dict);
  if (continues)
    turns.push_back(TemplateMessage::of(messages.back(), messages.back().content.text()));
  set_all(dict, template_arguments, model);
  set(dict, "add_generation_prompt", add_generation_prompt);

  std::vector<Value> list;
  list.reserve(turns.size());
  for (const TemplateMessage& message : turns) list.push_back(to_value(message, images));
  set(dict, "messages", Value(std::move(list)));
  return Value(std::move(dict));
}

ContentPart omit_medium(const Field& field, std::string_view medium, bool is_new) {
  if (is_new) {
    field.refuse(fmt::format(
        "Could not process {0}. A chat takes only text and images. Take the {0} out.", medium));
  }
  report_ignored(fmt::format("an earlier {}, which the model cannot read", medium));
  return {ContentPart::Kind::omitted, std::string(medium)};
}

ContentPart image_part(const Field& field, std::optional<std::string_view> url, bool is_new,
                       bool low_detail) {
  if (url) return {ContentPart::Kind::image, std::string(*url), field.path(), is_new, low_detail};
  if (is_new)
    field.refuse(
        "Could not process image, since it lacks the field in which this API takes its URL or "
        "data. Send it in this API's form.");
  return omit_medium(field, "image", false);
}

size_t count_answered(std::span<const Field> messages, bool continues,
                      bool (*is_answer)(const Field& message)) {
  if (continues && !messages.empty()) messages = messages.first(messages.size() - 1);
  return std::find_if(messages.rbegin(), messages.rend(), is_answer).base() - messages.begin();
}

bool has_assistant_role(const Field& message) {
  return Fields(message)["role"].string() == "assistant";
}

Value read_template_arguments(const Field& field) {
  if (!field.is_set()) return {};
  Dict arguments;
  for (const auto& [key, member] : Fields(field).unread()) {
    // A request may not replace "bos_token" and the like, since its text never becomes a control
    // token.
    if (key.ends_with("_token") || std::ranges::count(kReservedVariables, key) != 0) {
      member.reject("is not an argument that can be given to the template. Leave it out.");
    }
    arguments.set(Value::text(key, Origin::request), member.value());
  }
  return Value(std::move(arguments));
}

}  // namespace tandem::api
