#include "api/tools.h"

#include <algorithm>
#include <utility>

#include "api/chat.h"
#include "api/json_writer.h"
#include "text/jinja/print.h"

namespace tandem::api {
namespace {

constexpr size_t kShortId = 9;

std::string describe_tools(const std::vector<Tool>& tools) {
  std::string text = "You may call these functions:\n<tools>\n";
  for (const Tool& tool : tools) {
    text +=
        fmt::format("{}\n", jinja::to_json(*tool.definition.dict().find("function"), {}).view());
  }
  return text + fmt::format(
                    "</tools>\n\nTo call one, write:\n{}\n"
                    R"({{"name": "its name", "arguments": {{"a parameter": "its value"}}}})"
                    "\n{}\nIts result will follow in <tool_response>.",
                    kToolCall, kToolCallEnd);
}

void add_lines(std::string& text, std::string_view lines) {
  if (!text.empty()) text += '\n';
  text += lines;
}

}  // namespace

void write_tools_as_text(const std::vector<Tool>& tools, std::vector<Message>& messages) {
  std::vector<Message> written;
  bool after_result = false;
  for (Message& message : messages) {
    for (const ToolCall& call : std::exchange(message.tool_calls, {})) {
      if (!message.content) message.content = "";
      add_lines(*message.content, fmt::format("{}\n{{\"name\": {}, \"arguments\": {}}}\n{}",
                                              kToolCall, JsonWriter().string(call.name).take(),
                                              call.arguments_text, kToolCallEnd));
    }
    const bool is_result = message.role == "tool";
    if (is_result) {
      message.role = "user";
      message.content = fmt::format("<tool_response>\n{}\n</tool_response>", *message.content);
    }
    // Many templates want the user and the assistant to take turns.
    if (std::exchange(after_result, is_result) && message.role == "user") {
      add_lines(*written.back().content, *message.content);
    } else {
      written.push_back(std::move(message));
    }
  }
  messages = std::move(written);
  if (tools.empty()) return;
  if (messages.front().role == "system") {
    *messages.front().content += "\n\n" + describe_tools(tools);
    return;
  }
  Message system;
  system.role = "system";
  system.content = describe_tools(tools);
  messages.insert(messages.begin(), std::move(system));
}

void shorten_call_ids(std::vector<Message>& messages) {
  const auto shorten = [](std::optional<std::string>& id) {
    if (id && id->size() == kShortId) return;
    id = to_hex(sha256({bytes_of(id.value_or(""))})).substr(0, kShortId);
  };
  for (Message& message : messages) {
    if (message.role == "tool") shorten(message.tool_call_id);
    for (ToolCall& call : message.tool_calls) shorten(call.id);
  }
}

jinja::Value with_defaults_as_text(const jinja::Value& definition) {
  using jinja::Value;
  if (!definition.is(Value::Type::dict)) return definition;
  const jinja::Dict& given = definition.dict();
  const bool has_choices = given.find("enum") != nullptr || given.find("oneOf") != nullptr;
  jinja::Dict copy;
  for (const auto& [key, value] : given.entries()) {
    const bool fails = has_choices && key.view() == "default" && !value.is(Value::Type::string);
    copy.set(key, fails ? Value::text(JsonWriter().value(value).take(), Origin::request)
                        : with_defaults_as_text(value));
  }
  return Value(std::move(copy));
}

void keep_turn_open(std::vector<Message>& messages) {
  for (auto message = messages.rbegin(); message != messages.rend() && message->role != "user";
       ++message) {
    if (message->tool_calls.empty() || message->content <= "") continue;
    const std::string before = message->reasoning > "" ? *message->reasoning + "\n\n" : "";
    message->reasoning = before + std::exchange(message->content, "").value_or("");
  }
}

void separate_calls(std::vector<Message>& messages) {
  std::vector<Message> separated;
  for (auto next = messages.begin(); next != messages.end();) {
    Message message = std::move(*next++);
    if (message.tool_calls.empty()) {
      separated.push_back(std::move(message));
      continue;
    }
    if (message.content > "" && message.reasoning > "") {
      *message.reasoning += "\n\n" + *std::exchange(message.content, std::nullopt);
    }
    const auto results_end =
        std::find_if(next, messages.end(), [](const Message& one) { return one.role != "tool"; });
    for (ToolCall& call : std::exchange(message.tool_calls, {})) {
      const auto result = std::find_if(
          next, results_end, [&](const Message& one) { return one.tool_call_id == call.id; });
      message.tool_calls = {std::move(call)};
      separated.push_back(std::exchange(message, {}));
      message.role = "assistant";
      if (result == results_end) continue;
      std::rotate(next, result, result + 1);
      separated.push_back(std::move(*next++));
    }
  }
  messages = std::move(separated);
}

std::string call_id(std::string_view seed, int index) {
  return fmt::format("call_{:.24}", to_hex(sha256({bytes_of(fmt::format("{} {}", seed, index))})));
}

}  // namespace tandem::api
