#include "api/responses/turns.h"

#include <utility>

#include "api/chat/chat.h"
#include "api/chat/readable_json.h"
#include "api/field.h"
#include "api/responses/items.h"
#include "text/jinja/print.h"

namespace tandem::api::responses {
namespace {

constexpr std::string_view kCallSuffix = "_call";

// An image is refused only if it `is_new`.
Content content_of(const Field& given, bool is_new) {
  if (given.is_string()) return Content::of(*given.string());
  if (given.is_set() && !given.is_list()) given.expect("a string or a list of parts");
  Content content;
  for (const Field& field : given.items()) {
    Fields part(field.required());
    const std::string_view type = *part["type"].required().string();
    if (type.ends_with("text") || type == "refusal") {
      content.add_line(
          {ContentPart::Kind::text,
           std::string(*part[type == "refusal" ? "refusal" : "text"].required().string())});
    } else if (type == "input_image") {
      content.add_line(
          image_part(field, part["image_url"].string(), is_new, part["detail"].string() == "low"));
    } else {
      const std::string_view medium =
          type.substr(type.starts_with("input_") ? type.find('_') + 1 : 0);
      content.add_line(omit_medium(field, printable(medium, 40), is_new));
    }
  }
  return content;
}

bool is_answer(const Field& given) {
  const Field item = as_item(given);
  return has_assistant_role(item) || item_type(item).ends_with(kCallSuffix);
}

std::string shell_output(const Field& outputs) {
  if (outputs.is_string()) return std::string(*outputs.string());
  std::string text;
  for (const Field& field : outputs.items()) {
    Fields output(field);
    for (const char* stream : {"stdout", "stderr"}) {
      if (output[stream].value().truthy()) add_line(text, *output[stream].string());
    }
    const auto code = Fields(output["outcome"])["exit_code"].number();
    add_line(text, code ? fmt::format("[exit code {}]", *code) : "[timed out]");
  }
  return text;
}

class TurnReader {
 public:
  TurnReader(ToolReader& tools, jinja::JsonReader& reader, Messages& messages)
      : tools_(tools), reader_(reader), messages_(messages) {}

  void add(const Field& item, bool is_new) {
    const std::string_view type = item_type(item);
    Fields fields(item);
    if (type == "message") {
      add_message_item(item, is_new);
    } else if (type == "agent_message") {
      add_turn(item, "user", content_of(fields["content"].required(), false));
    } else if (type == "reasoning") {
      add_reasoning(item);
    } else if (type == "additional_tools" && !has_answer_) {
      tools_.add(fields["tools"].required());
    } else if (type == "additional_tools") {
      add_turn(item, "system", Content::of(tools_.add_in_place(fields["tools"].required())));
    } else if (type.ends_with(kCallSuffix)) {
      add_call(item, type.substr(0, type.size() - kCallSuffix.size()));
    } else if (type.ends_with("_output")) {
      add_result(item, result_in(item));
    } else if (type == "item_reference") {
      item.refuse("Send the item itself.");
    } else if (type == "compaction_trigger") {
      item.refuse("Ask for a summary in a message.");
    } else if (type == "configuration_update") {
      report_ignored(
          "an item of the type 'configuration_update'; the request's own settings apply");
    } else {
      add_turn(item, "system", Content::of(readable_json(item.value())));
    }
  }

  // Ends the assistant's turn, which several items make up.
  void finish() {
    Answer answer = std::exchange(answer_, {});
    if (!answer.text && answer.calls.empty() && answer.reasoning.empty()) return;
    Message& message = messages_.emplace_back(
        Message::of("assistant", Content::of(answer.text.value_or("")), answer.field));
    if (!answer.reasoning.empty()) message.reasoning = std::move(answer.reasoning);
    message.tool_calls = std::move(answer.calls);
  }

 private:
  // An answer collects the assistant's turn so far.
  struct Answer {
    std::string field;  // This is the path of its first item.
    std::string reasoning;
    std::optional<std::string> text;
    std::vector<ToolCall> calls;
  };

  static std::string call_id_in(const Field& field) {
    Fields item(field);
    return std::string(item["call_id"].string().value_or(item["id"].string().value_or("")));
  }

  Answer& answer_with(const Field& item) {
    if (answer_.field.empty()) answer_.field = item.path();
    return answer_;
  }

  // Text or reasoning after a call stays in its turn, so that the call's result follows it.
  void finish_if_spoken() {
    if (answer_.text && answer_.calls.empty()) finish();
  }

  void add_turn(const Field& item, std::string_view role, Content content) {
    finish();
    add_message(Message::of(role, std::move(content), item.path()), messages_);
  }

  void add_result(const Field& item, Content content) {
    add_turn(item, "tool", std::move(content));
    messages_.back().tool_call_id = call_id_in(item);
  }

  void add_message_item(const Field& field, bool is_new) {
    Fields item(field);
    const auto role = item["role"].required().one_of({"user", "assistant", "system", "developer"});
    Content content = content_of(item["content"].required(), is_new);
    item.report_unread({"type", "id", "status", "phase"});
    if (role != "assistant") {
      add_turn(field, role == "user" ? "user" : "system", std::move(content));
      return;
    }
    finish_if_spoken();
    std::optional<std::string>& text = answer_with(field).text;
    add_paragraph(text ? *text : text.emplace(), content.text());
    has_answer_ = true;
  }

  void add_reasoning(const Field& field) {
    Fields item(field);
    finish_if_spoken();
    const bool has_content = item["content"].value().truthy();
    answer_with(field).reasoning +=
        content_of(item[has_content ? "content" : "summary"], false).text();
    if (!has_content && item["encrypted_content"].value().truthy())
      report_ignored("another model's encrypted reasoning");
  }

  void add_call(const Field& field, std::string_view tool) {
    Fields item(field);
    has_answer_ = true;
    std::vector<ToolCall>& calls = answer_with(field).calls;
    if (tool == "function" || tool == "custom_tool") {
      const std::string_view given =
          *item[tool == "function" ? "arguments" : "input"].required().string();
      const std::string id(*item["call_id"].required().string());
      const std::string name =
          flat_name(item["namespace"].string().value_or(""), *item["name"].required().string());
      calls.push_back(tool == "function" ? ToolCall::parse(id, name, given, reader_)
                                         : ToolCall::custom(id, name, given));
      return;
    }
    const auto call_with = [&](const jinja::Value& arguments) {
      calls.push_back(
          ToolCall::of(call_id_in(field), std::string(tool), readable_value(arguments)));
    };
    if (const BuiltInTool* built_in = find_built_in(tool)) {
      call_with(item[built_in->arguments_key].required().value());
    } else if (item["call_id"].is_set()) {
      call_with(field.value());
    } else {
      // A hosted tool's item holds its result too.
      call_with(jinja::Value(jinja::Dict()));
      add_result(field, Content::of(readable_json(field.value())));
    }
  }

  Content result_in(const Field& field) {
    const std::string_view type = item_type(field);
    Fields item(field);
    const Field output = item["output"];
    if (type == "function_call_output" || type == "custom_tool_call_output" ||
        type == "local_shell_call_output") {
      return content_of(output.required(), false);
    }
    if (type == "shell_call_output") return Content::of(shell_output(output.required()));
    if (type == "tool_search_output")
      return Content::of(tools_.add_in_place(item["tools"].required()));
    if (type != "apply_patch_call_output") return Content::of(readable_json(field.value()));
    Content content = Content::of(item["status"].string() == "failed" ? "The patch failed."
                                                                      : "The patch is applied.");
    if (output.is_set()) content.add(*output.string());
    return content;
  }

  ToolReader& tools_;
  jinja::JsonReader& reader_;
  Messages& messages_;
  bool has_answer_ = false;
  Answer answer_;
};

}  // namespace

void read_turns(std::span<const Field> items, ToolReader& tools, jinja::JsonReader& reader,
                Messages& messages) {
  const size_t answered = count_answered(items, /*continues=*/false, is_answer);
  TurnReader turns(tools, reader, messages);
  for (size_t index = 0; index < items.size(); ++index)
    turns.add(as_item(items[index]), index >= answered);
  turns.finish();
}

}  // namespace tandem::api::responses
