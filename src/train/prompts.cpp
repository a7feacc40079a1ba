#include "train/prompts.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "text/jinja/json_input.h"

namespace tandem::train {
namespace {

using jinja::Value;
using Type = Value::Type;

constexpr size_t kMostFileBytes = size_t{1} << 30;
constexpr size_t kMostLineBytes = size_t{16} << 20;
constexpr std::string_view kBlank = " \t\r";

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

// ShareGPT's turns become OpenAI's, with the roles that templates know.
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

// The model writes the last reply anew, since it is the model that a draft has to learn.
Value without_last_reply(const Value& turns) {
  if (!turns.is(Type::list)) fail("its conversation is not a list of turns.");
  std::vector<Value> messages;
  for (const Value& turn : turns.items()) messages.push_back(as_message(turn));
  const auto is_reply = [](const Value& one) {
    const Value* role = member(one, "role");
    return is_text(role) && role->view() == "assistant";
  };
  while (!messages.empty() && is_reply(messages.back())) messages.pop_back();
  if (messages.empty()) fail("its conversation has no turn to answer. Add a user's.");
  return Value(std::move(messages));
}

class Reader {
 public:
  explicit Reader(const PromptModel& model) : model_(model) {}

  [[nodiscard]] std::vector<TokenId> text(std::string_view text) const {
    if (model_.chat_template == nullptr) return model_.tokenizer->encode(text);
    return model_.chat_template->encode(std::array{ChatMessage{"user", std::string(text)}});
  }

  [[nodiscard]] std::vector<TokenId> json(std::string_view line) const {
    const Value object = jinja::parse_variables(line, "it");
    for (const char* key : {"messages", "conversations"}) {
      if (const Value* turns = member(object, key)) return conversation(object, *turns);
    }
    if (const Value* prompt = member(object, "prompt"); is_text(prompt)) {
      const Value* raw = member(object, "raw");
      if (raw == nullptr || !raw->truthy()) return text(prompt->view());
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
    variables.set(Value::text("messages"), without_last_reply(turns));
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

// Whether the file that starts so has JSON on every line.
bool starts_json_lines(std::string_view line) {
  const size_t second = line.find_first_not_of(kBlank, 1);
  const char next = second == std::string_view::npos ? '\n' : line[second];
  if (line.front() == '[' && (next == '{' || next == '\n')) {
    fail("this is one JSON list. Put each item on a line of its own, as 'jq -c .[]' does.");
  }
  return line.front() == '{';
}

void check_length(size_t tokens, int context_length) {
  if (tokens == 0) fail("its prompt is empty. Remove it.");
  if (tokens < static_cast<size_t>(context_length)) return;
  fail("it has {} tokens, which leave no room for a reply in a context of {}. Shorten it.", tokens,
       context_length);
}

}  // namespace

std::vector<FilePrompt> read_prompts(const std::filesystem::path& file, const PromptModel& model) {
  const std::string content = read_text_file(file, kMostFileBytes);
  const Reader reader(model);
  std::vector<FilePrompt> prompts;
  bool is_json = false;
  int64_t number = 1;
  for (size_t start = 0, end = 0; start < content.size(); start = end + 1, ++number) {
    end = std::min(content.find('\n', start), content.size());
    const std::string_view line = std::string_view(content).substr(start, end - start);
    const size_t first = line.find_first_not_of(kBlank);
    if (first == std::string_view::npos) continue;
    try {
      if (line.size() > kMostLineBytes) fail("it is longer than 16 MiB. Shorten it.");
      if (prompts.empty()) is_json = starts_json_lines(line.substr(first));
      prompts.push_back({number, is_json ? reader.json(line) : reader.text(line)});
      check_length(prompts.back().tokens.size(), model.context_length);
    } catch (const Error& error) {
      fail("{}, line {}: {}", file.string(), number, error.what());
    }
  }
  if (prompts.empty()) fail("{} holds no prompt. Put one on each line.", file.string());
  return prompts;
}

}  // namespace tandem::train
