#include "api/chat/reshape_calls.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "api/chat/reshape.h"
#include "base/hashing.h"
#include "json/writer.h"
#include "text/jinja/print.h"
#include "text/tool_formats/call_tags.h"

namespace tandem::api {
namespace {

constexpr size_t kShortId = 9;

std::string describe_tools(const std::vector<const Tool*>& tools) {
  std::string text = "You may call these functions:\n<tools>\n";
  for (const Tool* tool : tools) {
    text += fmt::format("{}\n", jinja::to_json(tool->function(), {}).view());
  }
  return text + fmt::format(
                    "</tools>\n\nTo call one, write:\n{}\n"
                    R"({{"name": "its name", "arguments": {{"a parameter": "its value"}}}})"
                    "\n{}\nIts result will follow in <tool_response>.",
                    kToolCall, kToolCallEnd);
}

// Arguments that were cut off stay visible to the model, as the one value of an object.
void wrap_cut_arguments(TemplateMessages& messages) {
  for (TemplateMessage& message : messages) {
    for (ToolCall& call : message.tool_calls) {
      if (call.arguments.is(jinja::Value::Type::dict)) continue;
      jinja::Dict wrapped;
      wrapped.set(jinja::Value::text("invalid_json", Origin::request), call.arguments);
      call.arguments = jinja::Value(std::move(wrapped));
    }
  }
}

TemplateMessage no_result(const ToolCall& call) {
  TemplateMessage result = TemplateMessage::of("tool", "[no result]");
  result.tool_call_id = call.id;
  return result;
}

// Adds a placeholder result for calls that have none, since only a result closes a turn with calls.
void answer_open_calls(TemplateMessages& messages) {
  TemplateMessages answered;
  for (auto next = messages.begin(); next != messages.end();) {
    const std::vector<ToolCall> calls = next->tool_calls;
    answered.push_back(std::move(*next++));
    if (next == messages.end() || next->role == "tool") continue;
    for (const ToolCall& call : calls) answered.push_back(no_result(call));
  }
  messages = std::move(answered);
}

// Replaces each id that is not nine letters or digits with a hash that is.
void shorten_call_ids(TemplateMessages& messages) {
  const auto shorten = [](std::optional<std::string>& id) {
    const auto is_plain = [](unsigned char byte) { return std::isalnum(byte) != 0; };
    if (id && id->size() == kShortId && std::ranges::all_of(*id, is_plain)) return;
    id = to_hex(sha256({bytes_of(id.value_or(""))})).substr(0, kShortId);
  };
  for (TemplateMessage& message : messages) {
    if (message.role == "tool") shorten(message.tool_call_id);
    for (ToolCall& call : message.tool_calls) shorten(call.id);
  }
}

// Gives each call the id "functions.NAME:N", where N counts all calls, and each result the id of
// its call. A client's ids may be missing or repeated, and then their order decides.
void number_calls(bool names_results, TemplateMessages& messages) {
  size_t count = 0;
  std::multimap<std::optional<std::string>, const ToolCall*> unanswered;
  for (TemplateMessage& message : messages) {
    if (message.role != "tool") unanswered.clear();
    for (ToolCall& call : message.tool_calls) {
      unanswered.emplace(call.id, &call);
      call.id = fmt::format("functions.{}:{}", call.name, count++);
    }
    const auto [answered, end] = unanswered.equal_range(message.tool_call_id);
    if (message.role != "tool" || answered == end) continue;
    message.tool_call_id = answered->second->id;
    if (names_results) message.name = answered->second->name;
    unanswered.erase(answered);
  }
}

std::vector<jinja::Value> functions_of(const std::vector<const Tool*>& tools) {
  std::vector<jinja::Value> functions;
  functions.reserve(tools.size());
  for (const Tool* tool : tools) functions.push_back(tool->function());
  return functions;
}

void pass_arguments_as_text(TemplateMessages& messages) {
  for (TemplateMessage& message : messages) {
    for (ToolCall& call : message.tool_calls)
      call.arguments = jinja::Value::text(call.arguments_text, Origin::request);
  }
}

// A template that nests results fails on one that has neither a call's id nor a name.
void name_results(TemplateMessages& messages) {
  std::string name;
  for (TemplateMessage& message : messages) {
    if (!message.tool_calls.empty()) name = message.tool_calls.front().name;
    if (message.role == "tool" && !message.name) message.name = name;
  }
}

// A template that nests results puts a message's text after them, and ends the turn there. So in
// the current turn, that text becomes reasoning, which the template puts before the calls. In an
// earlier turn, whose reasoning it drops, the text moves to the turn's last message.
void keep_turns_open(TemplateMessages& messages) {
  const auto is_result = [](const TemplateMessage& message) { return message.role == "tool"; };
  const auto last_turn =
      std::ranges::find(messages.rbegin(), messages.rend(), "user", &TemplateMessage::role).base();
  TemplateMessages kept;
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    const auto next = message->role == "assistant"
                          ? std::find_if_not(std::next(message), messages.end(), is_result)
                          : messages.end();
    if (message >= last_turn && !message->tool_calls.empty()) {
      if (!message->content.empty()) {
        message->reasoning = message->reasoning.value_or("");
        add_paragraph(*message->reasoning, std::exchange(message->content, ""));
      }
    } else if (next != messages.end() && next->role == "assistant") {
      add_paragraph(message->content, next->content);
      next->content = std::exchange(message->content, "");
      if (message->tool_calls.empty()) continue;
    }
    kept.push_back(std::move(*message));
  }
  messages = std::move(kept);
}

// Text that the template would drop beside a call becomes a message before it. If roles have to
// alternate, it goes into the call's result.
void move_text_from_calls(const TemplateTraits& traits, TemplateMessages& messages) {
  const auto is_answer = [](const TemplateMessage& message) {
    return message.role == "assistant" && message.tool_calls.empty();
  };
  if (const TemplateMessage& last = messages.back();
      !traits.shows_text_with_call && !traits.takes_repeated_roles && !last.tool_calls.empty() &&
      !last.content.empty()) {
    messages.push_back(no_result(last.tool_calls.front()));
  }
  const auto last_answer = std::find_if(messages.rbegin(), messages.rend(), is_answer).base();
  TemplateMessages moved;
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    const bool is_shown =
        message < last_answer ? traits.keeps_text_with_call : traits.shows_text_with_call;
    if (!is_shown && !message->tool_calls.empty() && !message->content.empty()) {
      const std::string text = std::exchange(message->content, "");
      if (traits.takes_repeated_roles) {
        moved.push_back(TemplateMessage::of("assistant", text));
      } else {
        std::next(message)->content.insert(0, fmt::format("[With this call you said: {}]\n", text));
      }
    }
    moved.push_back(std::move(*message));
  }
  messages = std::move(moved);
}

// Leaves each message with one call, with either text or reasoning, and with its result right after
// it.
void separate_calls(TemplateMessages& messages) {
  TemplateMessages separated;
  for (auto next = messages.begin(); next != messages.end();) {
    TemplateMessage message = std::move(*next++);
    if (message.tool_calls.empty()) {
      separated.push_back(std::move(message));
      continue;
    }
    if (message.reasoning > "")
      add_paragraph(*message.reasoning, std::exchange(message.content, ""));
    for (ToolCall& call : std::exchange(message.tool_calls, {})) {
      const bool has_result =
          next != messages.end() && next->role == "tool" && next->tool_call_id == call.id;
      message.tool_calls = {std::move(call)};
      separated.push_back(std::exchange(message, TemplateMessage::of("assistant", "")));
      if (has_result) separated.push_back(std::move(*next++));
    }
  }
  messages = std::move(separated);
}

void move_calls_to_metadata(TemplateMessages& messages) {
  separate_calls(messages);
  TemplateMessages moved;
  for (TemplateMessage& message : messages) {
    if (message.role == "tool") message.role = "observation";
    const std::vector<ToolCall> calls = std::exchange(message.tool_calls, {});
    if (calls.empty() || !message.content.empty()) moved.push_back(std::move(message));
    for (const ToolCall& call : calls) {
      moved.push_back(TemplateMessage::of("assistant", call.arguments_text));
      moved.back().other_fields.emplace_back("metadata", call.name);
    }
  }
  messages = std::move(moved);
}

}  // namespace

void write_tools_as_text(const std::vector<const Tool*>& tools, TemplateMessages& messages) {
  TemplateMessages written;
  bool after_result = false;
  for (TemplateMessage& message : messages) {
    for (const ToolCall& call : std::exchange(message.tool_calls, {})) {
      add_line(message.content, fmt::format("{}\n{{\"name\": {}, \"arguments\": {}}}\n{}",
                                            kToolCall, JsonWriter().string(call.name).take(),
                                            call.arguments_text, kToolCallEnd));
    }
    const bool is_result = message.role == "tool";
    if (is_result) {
      message = TemplateMessage::of(
          "user", fmt::format("<tool_response>\n{}\n</tool_response>", message.content));
    }
    // Many templates want the user and the assistant to take turns.
    if (std::exchange(after_result, is_result) && message.role == "user") {
      add_line(written.back().content, message.content);
    } else {
      written.push_back(std::move(message));
    }
  }
  messages = std::move(written);
  if (!tools.empty()) add_to_system_message(describe_tools(tools), messages);
}

void write_calls_for_template(const ToolFormat& format, TemplateMessages& messages) {
  if (format.quirks.calls_in_metadata) {
    // The template drops reasoning, into which separate_calls() would move a message's text.
    for (TemplateMessage& message : messages) message.reasoning.reset();
    move_calls_to_metadata(messages);
    return;
  }
  wrap_cut_arguments(messages);
  // Such a template makes up a result's id from its name.
  if (format.quirks.numbers_calls) number_calls(true, messages);
  for (TemplateMessage& message : messages) {
    std::vector<PastCall> calls;
    calls.reserve(message.tool_calls.size());
    for (const ToolCall& call : message.tool_calls)
      calls.push_back({call.name, call.arguments, call.id ? std::string_view(*call.id) : ""});
    if (!calls.empty()) add_line(message.content, format.write_calls(calls));
    message.tool_calls.clear();
  }
}

void put_tools_in_system_message(const std::vector<const Tool*>& tools,
                                 TemplateMessages& messages) {
  add_to_system_message("", messages);
  messages.front().other_fields.emplace_back(
      "tools", jinja::to_json(jinja::Value(functions_of(tools)), {}).view());
}

void describe_tools_for_template(const ToolFormat& format, const std::vector<const Tool*>& tools,
                                 TemplateMessages& messages) {
  add_to_system_message("", messages);
  messages.front().appendix = format.describe_tools(functions_of(tools));
}

void complete_calls(const FormatQuirks& quirks, const TemplateTraits& traits,
                    TemplateMessages& messages) {
  if (!traits.takes_cut_arguments) wrap_cut_arguments(messages);
  if (!traits.takes_repeated_roles || quirks.nests_results) answer_open_calls(messages);
  if (traits.shows_last_call || messages.empty()) return;
  for (const ToolCall& call : std::vector(messages.back().tool_calls))
    messages.push_back(no_result(call));
}

void fit_calls(const FormatQuirks& quirks, const TemplateTraits& traits,
               TemplateMessages& messages) {
  move_text_from_calls(traits, messages);

  if (!traits.takes_parallel_calls) separate_calls(messages);
  if (!traits.takes_parsed_arguments) pass_arguments_as_text(messages);
  if (quirks.numbers_calls) number_calls(false, messages);
  if (quirks.needs_short_ids) shorten_call_ids(messages);
  if (quirks.nests_results) {
    name_results(messages);
    keep_turns_open(messages);
  }
}

}  // namespace tandem::api
