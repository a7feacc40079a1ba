#include "api/responses/turns.h"

#include <utility>

#include "api/chat/chat.h"
#include "api/chat/chat_body.h"
#include "api/notices.h"
#include "api/responses/items.h"
#include "text/jinja/print.h"

namespace tandem::api::responses {
namespace {

constexpr std::string_view kCallSuffix = "_call";

// An image is refused only if it `is_new`.
std::string text_of(const Field& content, bool is_new) {
  if (content.is_string()) return std::string(*content.string());
  if (content.is_set() && !content.is_list()) content.expect("a string or a list of parts");
  std::string text;
  for (const Field& field : content.items()) {
    Fields part(field.required());
    const std::string_view type = *part["type"].required().string();
    if (type.ends_with("text") || type == "refusal") {
      add_line(text, *part[type == "refusal" ? "refusal" : "text"].required().string());
    } else {
      const std::string_view medium =
          type.substr(type.starts_with("input_") ? type.find('_') + 1 : 0);
      add_line(text, omit_medium(field, printable(medium, 40), is_new));
    }
  }
  return text;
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

class TurnWriter {
 public:
  TurnWriter(ToolReader& tools, JsonWriter& json) : tools_(tools), json_(json) {}

  void add(const Field& item, bool is_new) {
    const std::string_view type = item_type(item);
    Fields fields(item);
    if (type == "message") {
      add_message(fields, is_new);
    } else if (type == "agent_message") {
      add_turn("user", text_of(fields["content"].required(), false));
    } else if (type == "reasoning") {
      add_reasoning(fields);
    } else if (type == "additional_tools" && !has_answer_) {
      tools_.add(fields["tools"].required());
    } else if (type == "additional_tools") {
      add_turn("system", tools_.add_in_place(fields["tools"].required()));
    } else if (type.ends_with(kCallSuffix)) {
      add_call(item, type.substr(0, type.size() - kCallSuffix.size()));
    } else if (type.ends_with("_output")) {
      add_result(fields["call_id"].string().value_or(fields["id"].string().value_or("")),
                 result_in(item));
    } else if (type == "item_reference") {
      item.refuse("Send the item itself.");
    } else if (type == "compaction_trigger") {
      item.refuse("Ask for a summary in a message.");
    } else if (type == "configuration_update") {
      report_ignored(
          "an item of the type 'configuration_update'; the request's own settings apply");
    } else {
      add_turn("system", readable_json(item.value()));
    }
  }

  // Ends the assistant's turn, which several items make up.
  void finish() {
    if (!text_ && calls_.empty() && reasoning_.empty()) return;
    begin_turn("assistant", std::exchange(text_, {}).value_or(""));
    if (!reasoning_.empty()) json_.key("reasoning_content").string(std::exchange(reasoning_, {}));
    if (!calls_.empty()) {
      json_.key("tool_calls").begin_list();
      for (const auto& [id, name, arguments] : std::exchange(calls_, {})) {
        json_.begin_object().key("id").string(id).key("type").string("function");
        json_.key("function").begin_object().key("name").string(name);
        json_.key("arguments").string(arguments).end_object().end_object();
      }
      json_.end_list();
    }
    json_.end_object();
  }

 private:
  struct Call {
    std::string id;
    std::string name;
    std::string arguments;
  };

  JsonWriter& begin_turn(std::string_view role, std::string_view text) {
    return json_.begin_object().key("role").string(role).key("content").string(text);
  }

  void add_turn(std::string_view role, std::string_view text) {
    finish();
    begin_turn(role, text).end_object();
  }

  void add_result(std::string_view call_id, std::string_view text) {
    finish();
    begin_turn("tool", text).key("tool_call_id").string(call_id).end_object();
  }

  void add_message(Fields& item, bool is_new) {
    const auto role = item["role"].required().one_of({"user", "assistant", "system", "developer"});
    const std::string text = text_of(item["content"].required(), is_new);
    item.report_unread({"type", "id", "status", "phase"});
    if (role != "assistant") {
      add_turn(role == "user" ? "user" : "system", text);
      return;
    }
    // Text after a call stays in its turn, so that the call's result follows it.
    if (text_ && calls_.empty()) finish();
    text_ = text_.value_or("");
    add_paragraph(*text_, text);
    has_answer_ = true;
  }

  void add_reasoning(Fields& item) {
    if (text_ && calls_.empty()) finish();
    const bool has_content = item["content"].value().truthy();
    reasoning_ += text_of(item[has_content ? "content" : "summary"], false);
    if (!has_content && item["encrypted_content"].value().truthy()) {
      report_ignored("another model's encrypted reasoning");
    }
  }

  void add_call(const Field& field, std::string_view tool) {
    Fields item(field);
    has_answer_ = true;
    if (tool == "function" || tool == "custom_tool") {
      const std::string_view given =
          *item[tool == "function" ? "arguments" : "input"].required().string();
      calls_.push_back(
          {std::string(*item["call_id"].required().string()),
           flat_name(item["namespace"].string().value_or(""), *item["name"].required().string()),
           tool == "function"
               ? std::string(given)
               : fmt::format(R"({{"input": {}}})", JsonWriter().string(given).take())});
      return;
    }
    const std::string id(item["call_id"].string().value_or(item["id"].string().value_or("")));
    if (const BuiltInTool* built_in = find_built_in(tool)) {
      calls_.push_back(
          {id, std::string(tool), readable_json(item[built_in->arguments_key].required().value())});
    } else if (item["call_id"].is_set()) {
      calls_.push_back({id, std::string(tool), readable_json(field.value())});
    } else {
      // A hosted tool's item holds its result too.
      calls_.push_back({id, std::string(tool), "{}"});
      add_result(id, readable_json(field.value()));
    }
  }

  std::string result_in(const Field& field) {
    const std::string_view type = item_type(field);
    Fields item(field);
    const Field output = item["output"];
    if (type == "function_call_output" || type == "custom_tool_call_output" ||
        type == "local_shell_call_output") {
      return text_of(output.required(), false);
    }
    if (type == "shell_call_output") return shell_output(output.required());
    if (type == "tool_search_output") return tools_.add_in_place(item["tools"].required());
    if (type != "apply_patch_call_output") return readable_json(field.value());
    std::string text =
        item["status"].string() == "failed" ? "The patch failed." : "The patch is applied.";
    if (output.is_set()) add_line(text, *output.string());
    return text;
  }

  ToolReader& tools_;
  JsonWriter& json_;
  bool has_answer_ = false;

  // The assistant's turn so far.
  std::string reasoning_;
  std::optional<std::string> text_;
  std::vector<Call> calls_;
};

}  // namespace

void write_turns(std::span<const Field> items, ToolReader& tools, JsonWriter& json) {
  const size_t answered = count_answered(items, /*continues=*/false, is_answer);
  TurnWriter turns(tools, json);
  for (size_t index = 0; index < items.size(); ++index)
    turns.add(as_item(items[index]), index >= answered);
  turns.finish();
}

}  // namespace tandem::api::responses
