#include "train/data/prompts.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "text/jinja/json_input.h"
#include "train/data/prompt_file.h"

namespace tandem::train {
namespace {

using jinja::Value;
using Type = Value::Type;

constexpr size_t kMostFileBytes = size_t{1} << 30;
constexpr size_t kMostPromptBytes = size_t{16} << 20;

const Value* member(const Value& object, std::string_view key) {
  const Value* found = object.is(Type::dict) ? object.dict().find(key) : nullptr;
  return found != nullptr && found->is(Type::none) ? nullptr : found;
}

bool is_text(const Value* value) { return value != nullptr && value->is(Type::string); }

Value message(std::string_view role, const Value& content) {
  jinja::Dict dict;
  dict.set(Value::text("role"), Value::text(role));
  dict.set(Value::text("content"), content);
  return Value(std::move(dict));
}

// Converts a ShareGPT turn to OpenAI's form, with a role that templates know.
Value as_message(const Value& turn) {
  const Value* from = member(turn, "from");
  const Value* role = member(turn, "role");
  if (is_text(role) && (role->view() == "developer" || role->view() == "function")) {
    jinja::Dict renamed;
    for (const auto& [key, value] : turn.dict().entries()) renamed.set(key, value);
    renamed.set(Value::text("role"), Value::text(role->view() == "developer" ? "system" : "tool"));
    return Value(std::move(renamed));
  }
  if (from == nullptr) return turn;
  const Value* value = member(turn, "value");
  if (!is_text(from) || !is_text(value)) fail("a turn needs the strings 'from' and 'value'.");
  const std::string_view name = from->view();
  if (name == "human" || name == "user") return message("user", *value);
  if (name == "gpt" || name == "chatgpt" || name == "assistant")
    return message("assistant", *value);
  if (name == "system") return message("system", *value);
  fail("a turn is from '{}'. Use human, gpt or system.", printable(name));
}

bool has_role(const Value& message, std::string_view name) {
  const Value* role = member(message, "role");
  return is_text(role) && role->view() == name;
}

// ShareGPT and Anthropic keep the system message beside the turns. Returns null if there is none.
const Value* system_text(const Value& object) {
  for (const char* key : {"system", "system_prompt"}) {
    const Value* text = member(object, key);
    if (text == nullptr || !text->truthy()) continue;
    if (!is_text(text)) fail("its '{}' is not a string. Make it one.", key);
    return text;
  }
  return nullptr;
}

// Templates take one system message, so one among the turns is joined to `text`.
void put_system_first(const Value& text, std::vector<Value>& messages) {
  const Value* own = has_role(messages[0], "system") ? member(messages[0], "content") : nullptr;
  if (!is_text(own)) {
    messages.insert(messages.begin(), message("system", text));
  } else if (own->view() != text.view()) {
    const std::string both = fmt::format("{}\n\n{}", text.view(), own->view());
    messages[0] = message("system", Value::text(both, Origin::request));
  }
}

// ShareGPT's tools are JSON inside a string, and lack OpenAI's wrapper object.
Value as_tools(const Value& tools) {
  if (!is_text(&tools)) return tools;
  if (!tools.truthy()) return Value::none();
  const std::optional<Value> list = jinja::JsonReader("its 'tools'").read(tools.view());
  if (!list || !list->is(Type::list)) fail("its 'tools' is not a list. Make it one.");
  std::vector<Value> wrapped;
  for (const Value& tool : list->items()) {
    jinja::Dict function;
    function.set(Value::text("type"), Value::text("function"));
    function.set(Value::text("function"), tool);
    wrapped.push_back(member(tool, "function") != nullptr ? Value(tool)
                                                          : Value(std::move(function)));
  }
  return wrapped.empty() ? Value::none() : Value(std::move(wrapped));
}

// The model generates the last reply again, because a draft has to learn from that model's own
// output.
std::vector<Value> without_last_reply(const Value& turns) {
  if (!turns.is(Type::list)) fail("its conversation is not a list of turns.");
  std::vector<Value> messages;
  for (const Value& turn : turns.items()) messages.push_back(as_message(turn));
  while (!messages.empty() && has_role(messages.back(), "assistant")) messages.pop_back();
  if (messages.empty()) fail("its conversation has no turn to answer. Add a user's.");
  return messages;
}

class Reader {
 public:
  explicit Reader(const PromptModel& model) : model_(model) {}

  [[nodiscard]] std::vector<TokenId> text(std::string_view text) const {
    if (model_.chat_template == nullptr) return model_.tokenizer->encode(text);
    return model_.chat_template->encode(std::array{ChatMessage{"user", std::string(text)}});
  }

  [[nodiscard]] std::vector<TokenId> json(std::string_view record) const {
    jinja::JsonReader reader("it");
    const std::optional<Value> value = reader.read(record);
    if (!value) fail("it is not JSON: {}. Correct it.", reader.syntax_error());
    const Value& object = *value;
    if (is_text(&object)) return text(object.view());
    if (object.is(Type::list)) return conversation(Value::none(), object);
    for (const char* key : {"messages", "conversations"}) {
      if (const Value* turns = member(object, key)) return conversation(object, *turns);
    }
    if (const Value* prompt = member(object, "prompt")) {
      if (!is_text(prompt)) return conversation(object, *prompt);
      const Value* raw = member(object, "raw");
      if (raw == nullptr || !raw->truthy()) {
        if (system_text(object) == nullptr) return text(prompt->view());
        return conversation(object, Value(std::vector{message("user", *prompt)}));
      }
      if (system_text(object) != nullptr) fail("a raw prompt has no system message. Remove one.");
      std::vector<TokenId> tokens =
          model_.tokenizer->encode(prompt->view(), {.add_special = false});
      model_.tokenizer->add_missing_special(tokens);
      return tokens;
    }
    if (const Value* ids = member(object, "input_ids"); ids != nullptr && ids->is(Type::list)) {
      return token_ids(*ids);
    }
    fail("it has no 'messages', 'conversations', 'prompt' or 'input_ids'. Give it one.");
  }

 private:
  // The object's other members, such as "tools", are the template's variables.
  [[nodiscard]] std::vector<TokenId> conversation(const Value& object, const Value& turns) const {
    if (model_.chat_template == nullptr) {
      fail("the model has no chat template for it. Give one with --chat-template.");
    }
    jinja::Dict variables;
    for (const Value* source : {&object, member(object, "chat_template_kwargs")}) {
      if (source == nullptr || !source->is(Type::dict)) continue;
      for (const auto& [key, value] : source->dict().entries()) variables.set(key, value);
    }
    std::vector<Value> messages = without_last_reply(turns);
    if (const Value* system = system_text(object)) put_system_first(*system, messages);
    if (const Value* tools = member(object, "tools")) {
      variables.set(Value::text("tools"), as_tools(*tools));
    }
    variables.set(Value::text("messages"), Value(std::move(messages)));
    variables.set(Value::text("add_generation_prompt"), true);
    const ChatTemplate& chat = *model_.chat_template;
    return chat.encode_rendered(chat.render(Value(std::move(variables))));
  }

  [[nodiscard]] std::vector<TokenId> token_ids(const Value& ids) const {
    std::vector<TokenId> tokens;
    const auto size = static_cast<int64_t>(model_.tokenizer->size());
    for (const Value& id : ids.items()) {
      if (!id.is(Type::integer) || id.integer() < 0 || id.integer() >= size) {
        fail("its 'input_ids' must be whole numbers from 0 to {}.", size - 1);
      }
      tokens.push_back(static_cast<TokenId>(id.integer()));
    }
    return tokens;
  }

  const PromptModel& model_;
};

void check_length(size_t tokens, int context_length) {
  if (tokens == 0) fail("its prompt is empty. Remove it.");
  if (tokens < static_cast<size_t>(context_length)) return;
  fail("it has {} tokens, which leave no room for a reply in a context of {}. Shorten it.", tokens,
       context_length);
}

}  // namespace

std::vector<FilePrompt> read_prompts(const std::filesystem::path& file, const PromptModel& model) {
  constexpr std::string_view kOtherFormats[]{".csv", ".tsv", ".yaml", ".yml", ".toml", ".xml"};
  if (std::ranges::count(kOtherFormats, file.extension().native()) > 0) {
    fail("{} is in a format whose lines are not prompts. Save its prompts as JSON Lines.",
         file.string());
  }
  std::string content = read_text_file(file, kMostFileBytes);
  // Spreadsheets on a Mac end their lines with CR alone.
  if (std::ranges::count(content, '\n') <= (content.ends_with('\n') ? 1 : 0))
    std::ranges::replace(content, '\r', '\n');
  const Reader reader(model);
  std::vector<FilePrompt> prompts;
  for (const auto& [line, text, is_json] : split_prompt_file(content, file.string())) {
    try {
      if (text.size() > kMostPromptBytes) fail("it is longer than 16 MiB. Shorten it.");
      prompts.push_back({line, is_json ? reader.json(text) : reader.text(text)});
      check_length(prompts.back().tokens.size(), model.context_length);
    } catch (const Error& error) {
      fail("{}, line {}: {}", file.string(), line, error.what());
    }
  }
  if (prompts.empty()) fail("{} holds no prompt. Put one on each line.", file.string());
  return prompts;
}

}  // namespace tandem::train
