#include "api/anthropic/turns.h"

#include <algorithm>
#include <utility>

#include "api/anthropic/tools.h"
#include "api/chat/chat.h"
#include "api/chat/readable_json.h"
#include "api/field.h"
#include "text/jinja/print.h"

namespace tandem::api::anthropic {
namespace {

std::vector<Field> blocks_in(const Field& content) {
  if (content.is_set() && !content.is_string() && !content.is_list()) {
    content.expect("a string or a list of blocks");
  }
  return content.is_string() ? std::vector{content} : content.items();
}

std::string_view type_of(const Field& block) {
  return block.is_string() ? "text" : *Fields(block.required())["type"].required().string();
}

// Calls and results of hosted tools have types such as "server_tool_use".
bool is_call(const Field& block) { return type_of(block).ends_with("tool_use"); }
bool is_result(const Field& block) { return type_of(block).ends_with("tool_result"); }

ContentPart read_image(const Field& block, bool is_new) {
  Fields image(block);
  Fields source(image["source"]);
  const std::optional<std::string_view> data = source["data"].string();
  if (!data) return image_part(block, source["url"].string(), is_new);
  const std::string_view type = source["media_type"].string().value_or("image/png");
  return image_part(block, fmt::format("data:{};base64,{}", type, *data), is_new);
}

class TurnReader {
 public:
  TurnReader(ToolCatalog& catalog, Messages& messages) : catalog_(catalog), messages_(messages) {}

  // An image is refused only if it `is_new`.
  Content content_in(const Field& content, bool is_new) {
    Content parts;
    for (const Field& block : blocks_in(content)) add_block(block, is_new, parts);
    return parts;
  }

  void add_system(const Field& field, Content content) {
    if (!content.parts.empty())
      add_message(Message::of("system", std::move(content), field.path()), messages_);
  }

  void add_user(const Field& content, bool is_new) {
    Content parts;
    bool has_results = false;
    for (const Field& block : blocks_in(content)) {
      has_results = has_results || is_result(block);
      is_result(block) ? add_result(block) : add_block(block, is_new, parts);
    }
    if (!parts.parts.empty() || !has_results)
      messages_.push_back(Message::of("user", std::move(parts), content.path()));
  }

  // Returns whether the message ends in text, which an answer could continue.
  bool add_assistant(const Field& content) {
    const std::vector<Field> blocks = blocks_in(content);
    auto start = blocks.begin();
    // A hosted tool's result lies within the assistant's message, so it splits that into several
    // chat messages.
    for (auto block = start; block != blocks.end(); ++block) {
      if (!is_result(*block)) continue;
      if (start != block) add_answer(content, {start, block});
      add_result(*block);
      start = block + 1;
    }
    if (start == blocks.end() && !blocks.empty()) return false;
    add_answer(content, {start, blocks.end()});
    return std::none_of(start, blocks.end(), is_call);
  }

 private:
  static void add_labelled(Fields& block, std::initializer_list<const char*> names,
                           Content& parts) {
    for (const char* name : names) {
      if (const auto text = block[name].string()) parts.add(fmt::format("{}: {}", name, *text));
    }
  }

  void add_document(const Field& field, bool is_new, Content& parts) {
    Fields block(field);
    Fields source(block["source"]);
    add_labelled(block, {"title", "context"}, parts);
    if (source["type"].string() == "text") {
      parts.add(*source["data"].required().string());
    } else if (source["type"].string() == "content") {
      for (const Field& inner : blocks_in(source["content"])) add_block(inner, is_new, parts);
    } else {
      parts.add(omit_medium(field, "document", is_new));
    }
  }

  void add_tool_change(const Field& field, Content& parts) {
    Fields block(field);
    Fields tool(block["tool"].required());
    std::optional<std::string> name(tool["name"].string());
    if (tool["definition"].is_set()) name = add_tool(tool["definition"], true, catalog_);
    if (!name) {
      report_ignored(field);
    } else if (type_of(field) == "tool_addition") {
      parts.add(catalog_.reveal(*name));
    } else {
      parts.add(fmt::format("The tool {} is no longer available.", *name));
    }
  }

  void add_block(const Field& field, bool is_new, Content& parts) {
    if (field.is_string()) {
      parts.add(*field.string());
      return;
    }
    Fields block(field);
    const std::string_view type = type_of(field);
    if (type != "text" && Fields(block["citations"])["enabled"].value().truthy()) {
      report_ignored(block["citations"]);
    }
    if (type == "text") {
      parts.add(*block["text"].required().string());
    } else if (type == "document") {
      add_document(field, is_new, parts);
    } else if (type == "search_result") {
      add_labelled(block, {"title", "source"}, parts);
      for (const Field& inner : block["content"].items()) add_block(inner, is_new, parts);
    } else if (type == "tool_reference") {
      parts.add(catalog_.reveal(std::string(*block["tool_name"].required().string())));
    } else if (type == "tool_addition" || type == "tool_removal") {
      add_tool_change(field, parts);
    } else if (type == "compaction" && block["content"].is_string()) {
      parts.add(*block["content"].string());
      for (const Field& change : block["tool_changes"].items()) add_tool_change(change, parts);
    } else if (type == "image") {
      parts.add(read_image(field, is_new));
    } else if (type == "container_upload") {
      parts.add(omit_medium(field, type, is_new));
    } else if (is_new) {
      block["type"].expect(R"("text", "image", "document", "search_result" or "tool_result")");
    } else {
      parts.add(readable_json(field.value()));
    }
  }

  void add_result(const Field& field) {
    Fields block(field);
    const Field content = block["content"];
    // A hosted tool's result may be a single block instead of a list.
    Content result;
    if (content.value().is(jinja::Value::Type::dict)) {
      add_block(content, false, result);
    } else {
      result = content_in(content, false);
    }
    if (block["is_error"].boolean() == true)
      result.parts.insert(result.parts.begin(), {ContentPart::Kind::text, "Error:"});
    messages_.emplace_back(Message::of("tool", std::move(result), field.path())).tool_call_id =
        *block["tool_use_id"].required().string();
  }

  void add_answer(const Field& content, std::span<const Field> blocks) {
    Message answer = Message::of("assistant", {}, content.path());
    std::string reasoning;
    for (const Field& field : blocks) {
      const std::string_view type = type_of(field);
      if (is_call(field)) {
        Fields call(field);
        std::string id(*call["id"].required().string());
        std::string name(*call["name"].required().string());
        answer.tool_calls.push_back(
            ToolCall::of(std::move(id), std::move(name), call["input"].required().value()));
      } else if (type == "thinking") {
        reasoning += *Fields(field)["thinking"].required().string();
      } else if (type == "redacted_thinking") {
        report_ignored("another model's redacted thinking");
      } else {
        add_block(field, false, answer.content);
      }
    }
    if (!reasoning.empty()) answer.reasoning = std::move(reasoning);
    messages_.push_back(std::move(answer));
  }

  ToolCatalog& catalog_;
  Messages& messages_;
};

}  // namespace

void read_turns(Fields& request, ToolCatalog& catalog, Chat& chat) {
  const std::vector<Field> messages = request["messages"].required().items();

  const size_t answered = count_answered(messages, /*continues=*/true, has_assistant_role);
  const auto last_user = std::find_if(messages.rbegin(), messages.rend(), [](const Field& message) {
    return Fields(message)["role"].string() == "user";
  });

  TurnReader turns(catalog, chat.messages);
  turns.add_system(request["system"], turns.content_in(request["system"], answered == 0));
  for (size_t index = 0; index < messages.size(); ++index) {
    Fields message(messages[index].required());
    const auto role = message["role"].required().one_of({"user", "assistant", "system"});
    const Field content = message["content"];
    chat.continues = role == "assistant" && turns.add_assistant(content.required());
    if (role == "user") turns.add_user(content.required(), index >= answered);
    if (role == "system") {
      Content parts = turns.content_in(content, index >= answered);
      const bool is_cleared = message["clear_at"].string() == "next_user_message" &&
                              std::cmp_less(index, last_user.base() - messages.begin());
      if (!is_cleared) turns.add_system(content, std::move(parts));
    }
    message.report_unread({"id", "type", "model", "usage", "stop_reason", "stop_sequence"});
  }
  if (messages.empty() || chat.messages.empty())
    request["messages"].reject("is empty. Send at least one message.");
  chat.add_generation_prompt = !chat.continues;
}

}  // namespace tandem::api::anthropic
