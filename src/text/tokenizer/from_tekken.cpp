// Reads tekken.json, the format of Mistral's own library.

#include <array>

#include "text/tokenizer/base64.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/json_fields.h"
#include "text/tokenizer/tekken_template.h"

namespace tandem::tokenizer_json {
namespace {

// Files up to version 7 do not list their special tokens.
constexpr auto kUnlistedTokens = std::to_array<std::string_view>({"<unk>",
                                                                  "<s>",
                                                                  "</s>",
                                                                  "[INST]",
                                                                  "[/INST]",
                                                                  "[AVAILABLE_TOOLS]",
                                                                  "[/AVAILABLE_TOOLS]",
                                                                  "[TOOL_RESULTS]",
                                                                  "[/TOOL_RESULTS]",
                                                                  "[TOOL_CALLS]",
                                                                  "[IMG]",
                                                                  "<pad>",
                                                                  "[IMG_BREAK]",
                                                                  "[IMG_END]",
                                                                  "[PREFIX]",
                                                                  "[MIDDLE]",
                                                                  "[SUFFIX]",
                                                                  "[SYSTEM_PROMPT]",
                                                                  "[/SYSTEM_PROMPT]",
                                                                  "[TOOL_CONTENT]"});
constexpr TokenId kMostSpecialTokens = 1 << 16;

void read_tekken_specials(element root, TokenId count, TokenizerParts& parts) {
  std::vector<std::string> texts(kUnlistedTokens.begin(), kUnlistedTokens.end());
  if (const auto listed = member_at<array>(root, "special_tokens")) {
    texts.clear();
    for (const element entry : *listed) {
      if (required<uint64_t>(entry, "rank") != texts.size())
        fail("'special_tokens' is not in the order of its ranks");
      texts.push_back(text_at(entry, "token_str"));
    }
  }
  if (std::ssize(texts) > count || count > kMostSpecialTokens) {
    fail("'default_num_special_tokens' is {}, and not from {} to {}", count, texts.size(),
         kMostSpecialTokens);
  }
  for (TokenId id = 0; id < count; ++id) {
    parts.added.add({.id = id,
                     .text = id < std::ssize(texts) ? texts[id] : fmt::format("<SPECIAL_{}>", id),
                     .special = true});
  }
  for (const auto& [name, text] : {std::pair{"bos_token", "<s>"},
                                   {"eos_token", "</s>"},
                                   {"unk_token", "<unk>"},
                                   {"pad_token", "<pad>"}}) {
    if (parts.added.find(text) != nullptr) parts.named_tokens[name] = text;
  }
  if (const AddedToken* bos = parts.added.find("<s>")) parts.prefix = {bos->id};
}

// The file has more tokens than the model, and no merges.
void read_tekken_ranks(element root, TokenId first, TokenId size, TokenizerParts& parts) {
  parts.vocabulary = Vocabulary(size);
  TokenId id = first;
  for (const element entry : required<array>(root, "vocab")) {
    if (id == size) break;
    const auto bytes = decode_base64(required<std::string_view>(entry, "token_bytes"));
    if (!bytes || bytes->empty() || required<int64_t>(entry, "rank") != id - first)
      fail("entry {} of 'vocab' is not the token of that rank", id - first);
    parts.vocabulary.add(id, to_byte_level(*bytes));
    ++id;
  }
  if (id != size) fail("'default_vocab_size' is {}, but there are {} tokens", size, id);
  parts.model = make_tiktoken_bpe(size);
}

TokenizerParts read_tekken_parts(element root) {
  const element config = required(root, "config");
  const TokenId size = checked_token_id(required<int64_t>(config, "default_vocab_size"));
  const TokenId special = checked_token_id(required<int64_t>(config, "default_num_special_tokens"));
  if (special >= size) fail("'default_vocab_size' leaves no room for ordinary tokens");
  TokenizerParts parts;
  read_tekken_specials(root, special, parts);
  read_tekken_ranks(root, special, size, parts);
  parts.pre_tokenizer.add(PreTokenizer::Split{Regex(text_at(config, "pattern"))});
  parts.pre_tokenizer.add(PreTokenizer::ToByteLevel{});
  parts.spelling.byte_level = true;
  if (auto source = tekken_chat_template(text_at(config, "version"))) {
    // The markup of reasoning is learnt from what a template mentions.
    if (parts.added.find("[THINK]") != nullptr) *source += "{# It may reason after [THINK]. #}";
    parts.chat_templates["default"] = std::move(*source);
  }
  return parts;
}

}  // namespace
}  // namespace tandem::tokenizer_json

namespace tandem {

TokenizerParts read_tekken_json(const std::filesystem::path& file) {
  return tokenizer_json::read_document(file, tokenizer_json::read_tekken_parts);
}

}  // namespace tandem
