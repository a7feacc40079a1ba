// Reads the files that transformers, version 4 or 5, saves beside tokenizer.json.

#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "text/jinja/template.h"
#include "text/tokenizer/deepseek_template.h"
#include "text/tokenizer/parts.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;
// This file does not use simdjson, which refuses the 31-digit model_max_length that transformers
// writes.
using Json = nlohmann::json;

constexpr size_t kMaxSettingsBytes = size_t{16} << 20;
constexpr int kMaxSettingsDepth = 64;
constexpr auto kTokenNames = std::to_array<const char*>(
    {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"});

// Python writes Infinity and NaN for floats, although JSON has no such words. No setting read here
// is a float.
std::string without_infinities(std::string text) {
  for (const std::string_view word : {": Infinity", ": -Infinity", ": NaN"}) {
    for (size_t at = 0; (at = text.find(word, at)) != std::string::npos; ++at) {
      text.replace(at, word.size(), std::string(": 0").append(word.size() - 3, ' '));
    }
  }
  return text;
}

// Calls `use` with the file's object, if there is such a file.
template <class Use>
void with_json(const fs::path& file, const Use& use) {
  if (!is_listed(file)) return;
  std::string text = read_text_file(file, kMaxSettingsBytes);
  try {
    if (!Json::accept(text)) text = without_infinities(std::move(text));
    const Json root = Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
      if (depth > kMaxSettingsDepth) fail("it nests more than {} deep", kMaxSettingsDepth);
      return true;
    });
    if (!root.is_object()) fail("it is not a JSON object");
    use(root);
  } catch (const std::exception& error) {
    std::string_view cause = error.what();
    if (cause.starts_with("[json")) cause.remove_prefix(cause.find(' ') + 1);
    fail("{} cannot be used: {}. Download or export it again.", file.string(), printable(cause));
  }
}

// Returns null for an absent key.
const Json& setting(const Json& parent, const char* key) {
  static const Json kNull;
  const auto entry = parent.find(key);
  return entry == parent.end() ? kNull : *entry;
}

AddedToken added_token(TokenId id, const Json& entry) {
  const bool special = entry.value("special", false);
  return {.id = id,
          .text = entry.at("content").get<std::string>(),
          .special = special,
          .normalized = entry.value("normalized", !special),
          .lstrip = entry.value("lstrip", false),
          .rstrip = entry.value("rstrip", false),
          .single_word = entry.value("single_word", false)};
}

std::optional<TokenId> find_token(const TokenizerParts& parts, std::string_view text) {
  const AddedToken* added = parts.added.find(text);
  return added != nullptr ? added->id : parts.vocabulary.find(text);
}

// Returns the token's text. `entry` is that text, or an object with it as "content".
std::string declare_special(const Json& entry, TokenizerParts& parts) {
  auto text = (entry.is_object() ? entry.at("content") : entry).get<std::string>();
  if (const AddedToken* known = parts.added.find(text)) {
    AddedToken token = *known;
    token.special = true;
    parts.added.add(std::move(token));
  } else if (const auto id = parts.vocabulary.find(text)) {
    parts.added.add({.id = *id, .text = text, .special = true});
  }
  return text;
}

void read_special_tokens(const Json& config, TokenizerParts& parts) {
  for (const char* name : kTokenNames) {
    const Json& entry = setting(config, name);
    if (!entry.is_null()) parts.named_tokens[name] = declare_special(entry, parts);
  }
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    const Json& list = setting(config, key);
    for (auto entry = list.begin(); entry != list.end(); ++entry) {
      if (list.is_object()) {
        parts.named_tokens[entry.key()] = declare_special(*entry, parts);
      } else if (!entry->is_string() || !parts.added.find(entry->get<std::string>())) {
        declare_special(*entry, parts);
      }
    }
  }
}

void read_inline_templates(const Json& config, TokenizerParts& parts) {
  const Json& templates = setting(config, "chat_template");
  if (templates.is_string()) {
    parts.chat_templates["default"] = templates.get<std::string>();
    return;
  }
  for (const Json& entry : templates) {
    parts.chat_templates[entry.at("name").get<std::string>()] =
        entry.at("template").get<std::string>();
  }
}

void read_template_files(const fs::path& folder, TokenizerParts& parts) {
  for (const auto& [name, file] :
       {std::pair{"default", "chat_template.jinja"},
        std::pair{"tool_use", "additional_chat_templates/tool_use.jinja"}}) {
    if (is_listed(folder / file)) {
      parts.chat_templates[name] = read_text_file(folder / file, jinja::kMaxSourceBytes);
    }
  }
}

// `value` is one id or a list of them. Ids that name no token are left out.
std::vector<TokenId> token_ids(const Json& value, const TokenizerParts& parts) {
  std::vector<TokenId> ids;
  for (const Json& item : value) {
    const auto number = item.get<int64_t>();
    if (number < 0 || number >= kMaxTokens) continue;
    const auto id = static_cast<TokenId>(number);
    if (parts.added.find(id) || !parts.vocabulary.text(id).empty()) ids.push_back(id);
  }
  return ids;
}

// GPT-2 and its like name BOS and EOS only by id, in the model's own configuration.
void name_by_id(const char* name, const std::vector<TokenId>& ids, TokenizerParts& parts) {
  const AddedToken* token = ids.empty() ? nullptr : parts.added.find(ids.front());
  if (token != nullptr) parts.named_tokens.try_emplace(name, token->text);
}

}  // namespace

void read_tokenizer_settings(const fs::path& folder, TokenizerParts& parts) {
  bool lists_added_tokens = false;
  bool declares_bos = false;  // This is true even if it is declared as null.
  with_json(folder / "tokenizer_config.json", [&](const Json& config) {
    const Json& added = setting(config, "added_tokens_decoder");
    lists_added_tokens = !added.is_null();
    for (auto entry = added.begin(); entry != added.end(); ++entry) {
      const auto id = Json::parse(entry.key()).get<int64_t>();
      parts.added.add(added_token(checked_token_id(id), *entry));
    }
    declares_bos = config.contains("bos_token");
    read_special_tokens(config, parts);
    read_inline_templates(config, parts);
  });
  if (!lists_added_tokens) {
    with_json(folder / "special_tokens_map.json",
              [&](const Json& map) { read_special_tokens(map, parts); });
  }
  // Older processors keep the template here, and their tokenizers may have none.
  if (parts.chat_templates.empty()) {
    with_json(folder / "chat_template.json",
              [&](const Json& file) { read_inline_templates(file, parts); });
  }
  read_template_files(folder, parts);

  bool is_gemma4 = false;
  for (const char* file : {"generation_config.json", "config.json"}) {
    with_json(folder / file, [&](const Json& config) {
      const Json& type = setting(config, "model_type");
      is_gemma4 = type.is_string() && type.get<std::string>().starts_with("gemma4");
      if (type == "deepseek_v32") add_deepseek_template(parts);
      const auto ends = token_ids(setting(config, "eos_token_id"), parts);
      parts.end_tokens.insert(parts.end_tokens.end(), ends.begin(), ends.end());
      name_by_id("eos_token", ends, parts);
      if (!declares_bos) {
        name_by_id("bos_token", token_ids(setting(config, "bos_token_id"), parts), parts);
      }
    });
  }
  const auto named_id = [&](const char* name) {
    const auto entry = parts.named_tokens.find(name);
    return entry == parts.named_tokens.end() ? std::nullopt : find_token(parts, entry->second);
  };
  parts.bos = named_id("bos_token");
  parts.eos = named_id("eos_token");
  // Gemma 4 writes nonsense without its BOS, which early tokenizer.json files leave to the
  // template.
  if (is_gemma4 && parts.bos && parts.bos == find_token(parts, "<bos>")) {
    if (parts.prefix.empty()) parts.prefix = {*parts.bos};
    parts.prompt_start = parts.bos;
  }
}

}  // namespace tandem
