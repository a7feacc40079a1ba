#include "api/anthropic/turns.h"

#include <algorithm>
#include <utility>

#include "api/anthropic/tools.h"
#include "api/chat/chat.h"
#include "api/chat/chat_body.h"
#include "api/notices.h"
#include "text/jinja/print.h"

namespace tandem::api::anthropic {
namespace {

using Texts = std::vector<std::string>;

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

class TurnReader {
 public:
  TurnReader(ToolCatalog& catalog, JsonWriter& json) : catalog_(catalog), json_(json) {}

  // An image is refused only if it `is_new`.
  Texts texts_in(const Field& content, bool is_new) {
    Texts texts;
    for (const Field& block : blocks_in(content)) add_text(block, is_new, texts);
    return texts;
  }

  JsonWriter& begin_turn(std::string_view role, const Texts& texts) {
    json_.begin_object().key("role").string(role).key("content").begin_list();
    for (const std::string& text : texts) {
      json_.begin_object().key("type").string("text").key("text").string(text).end_object();
    }
    return json_.end_list();
  }

  void write_user(const Field& content, bool is_new) {
    Texts texts;
    bool has_results = false;
    for (const Field& block : blocks_in(content)) {
      has_results = has_results || is_result(block);
      is_result(block) ? write_result(block) : add_text(block, is_new, texts);
    }
    if (!texts.empty() || !has_results) begin_turn("user", texts).end_object();
  }

  // Returns whether it ends in text, which an answer could continue.
  bool write_assistant(const Field& content) {
    const std::vector<Field> blocks = blocks_in(content);
    auto start = blocks.begin();
    // A hosted tool's result lies within the message, and ends one of a chat's.
    for (auto block = start; block != blocks.end(); ++block) {
      if (!is_result(*block)) continue;
      if (start != block) write_answer({start, block});
      write_result(*block);
      start = block + 1;
    }
    if (start == blocks.end() && !blocks.empty()) return false;
    write_answer({start, blocks.end()});
    return std::none_of(start, blocks.end(), is_call);
  }

 private:
  static void add_labelled(Fields& block, std::initializer_list<const char*> names, Texts& texts) {
    for (const char* name : names) {
      if (const auto text = block[name].string())
        texts.push_back(fmt::format("{}: {}", name, *text));
    }
  }

  void add_document(const Field& field, bool is_new, Texts& texts) {
    Fields block(field);
    Fields source(block["source"]);
    add_labelled(block, {"title", "context"}, texts);
    if (source["type"].string() == "text") {
      texts.emplace_back(*source["data"].required().string());
    } else if (source["type"].string() == "content") {
      for (const Field& inner : blocks_in(source["content"])) add_text(inner, is_new, texts);
    } else {
      texts.push_back(omit_medium(field, "document", is_new));
    }
  }

  void add_tool_change(const Field& field, Texts& texts) {
    Fields block(field);
    Fields tool(block["tool"].required());
    std::optional<std::string> name(tool["name"].string());
    if (tool["definition"].is_set()) name = add_tool(tool["definition"], true, catalog_);
    if (!name) {
      report_ignored(field);
    } else if (type_of(field) == "tool_addition") {
      texts.push_back(catalog_.reveal(*name));
    } else {
      texts.push_back(fmt::format("The tool {} is no longer available.", *name));
    }
  }

  void add_text(const Field& field, bool is_new, Texts& texts) {
    if (field.is_string()) {
      texts.emplace_back(*field.string());
      return;
    }
    Fields block(field);
    const std::string_view type = type_of(field);
    if (type != "text" && Fields(block["citations"])["enabled"].value().truthy()) {
      report_ignored(block["citations"]);
    }
    if (type == "text") {
      texts.emplace_back(*block["text"].required().string());
    } else if (type == "document") {
      add_document(field, is_new, texts);
    } else if (type == "search_result") {
      add_labelled(block, {"title", "source"}, texts);
      for (const Field& inner : block["content"].items()) add_text(inner, is_new, texts);
    } else if (type == "tool_reference") {
      texts.push_back(catalog_.reveal(std::string(*block["tool_name"].required().string())));
    } else if (type == "tool_addition" || type == "tool_removal") {
      add_tool_change(field, texts);
    } else if (type == "compaction" && block["content"].is_string()) {
      texts.emplace_back(*block["content"].string());
      for (const Field& change : block["tool_changes"].items()) add_tool_change(change, texts);
    } else if (type == "image" || type == "container_upload" || is_new) {
      texts.push_back(omit_medium(field, printable(type, 40), is_new));
    } else {
      texts.push_back(readable_json(field.value()));
    }
  }

  void write_result(const Field& field) {
    Fields block(field);
    const Field content = block["content"];
    // A hosted tool's may be one block.
    Texts result;
    if (content.value().is(jinja::Value::Type::dict)) {
      add_text(content, false, result);
    } else {
      result = texts_in(content, false);
    }
    if (block["is_error"].boolean() == true) result.insert(result.begin(), "Error:");
    begin_turn("tool", result).key("tool_call_id");
    json_.string(*block["tool_use_id"].required().string()).end_object();
  }

  void write_answer(std::span<const Field> blocks) {
    Texts texts;
    std::string reasoning;
    std::vector<Field> calls;
    for (const Field& field : blocks) {
      const std::string_view type = type_of(field);
      if (is_call(field)) {
        calls.push_back(field);
      } else if (type == "thinking") {
        reasoning += *Fields(field)["thinking"].required().string();
      } else if (type == "redacted_thinking") {
        report_ignored("another model's redacted thinking");
      } else {
        add_text(field, false, texts);
      }
    }
    begin_turn("assistant", texts);
    if (!reasoning.empty()) json_.key("reasoning_content").string(reasoning);
    if (!calls.empty()) json_.key("tool_calls").begin_list();
    for (const Field& field : calls) {
      Fields call(field);
      json_.begin_object().key("id").string(*call["id"].required().string());
      json_.key("type").string("function").key("function").begin_object();
      json_.key("name").string(*call["name"].required().string()).key("arguments");
      json_.string(jinja::to_json(call["input"].required().value(), {}).view());
      json_.end_object().end_object();
    }
    if (!calls.empty()) json_.end_list();
    json_.end_object();
  }

  ToolCatalog& catalog_;
  JsonWriter& json_;
};

}  // namespace

void write_turns(Fields& request, ToolCatalog& catalog, JsonWriter& json) {
  const std::vector<Field> messages = request["messages"].required().items();
  if (messages.empty()) request["messages"].reject("is empty. Send at least one message.");
  const size_t answered = count_answered(messages, /*continues=*/true, has_assistant_role);
  const auto last_user = std::find_if(messages.rbegin(), messages.rend(), [](const Field& message) {
    return Fields(message)["role"].string() == "user";
  });

  TurnReader turns(catalog, json);
  json.key("messages").begin_list();
  if (const Texts system = turns.texts_in(request["system"], answered == 0); !system.empty()) {
    turns.begin_turn("system", system).end_object();
  }
  bool continues = false;
  for (size_t index = 0; index < messages.size(); ++index) {
    Fields message(messages[index].required());
    const auto role = message["role"].required().one_of({"user", "assistant", "system"});
    const Field content = message["content"];
    continues = role == "assistant" && turns.write_assistant(content.required());
    if (role == "user") turns.write_user(content.required(), index >= answered);
    if (role == "system") {
      const Texts texts = turns.texts_in(content, index >= answered);
      const bool is_cleared = message["clear_at"].string() == "next_user_message" &&
                              std::cmp_less(index, last_user.base() - messages.begin());
      if (!is_cleared && !texts.empty()) turns.begin_turn("system", texts).end_object();
    }
    message.report_unread({"id", "type", "model", "usage", "stop_reason", "stop_sequence"});
  }
  json.end_list();
  if (continues) {
    json.key("continue_final_message").boolean(true).key("add_generation_prompt").boolean(false);
  }
}

}  // namespace tandem::api::anthropic
