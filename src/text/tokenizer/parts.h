#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "text/tokenizer.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/spelling.h"
#include "text/tokenizer/vocabulary.h"
#include "text/tokenizer/word_model.h"

namespace tandem {

// The one description of a tokenizer, which every file format is read into.
struct TokenizerParts {
  Vocabulary vocabulary;
  AddedTokens added;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  std::unique_ptr<const WordModel> model;
  std::vector<TokenId> prefix;  // These are added before and after a text.
  std::vector<TokenId> suffix;
  PairFrame pair_frame;
  Spelling spelling;

  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  // A chat's prompt starts with this BOS, whatever its template writes.
  std::optional<TokenId> prompt_start;
  std::vector<TokenId> end_tokens;
  std::map<std::string, std::string> named_tokens;
  std::map<std::string, std::string> chat_templates;
};

TokenizerParts read_gguf_tokenizer(const std::filesystem::path& path);
TokenizerParts read_tokenizer_json(const std::filesystem::path& file);
TokenizerParts read_tekken_json(const std::filesystem::path& file);
// Reads tiktoken.model and the settings beside it, without which it has no special tokens.
TokenizerParts read_tiktoken_folder(const std::filesystem::path& folder);

// Adds what transformers keeps beside tokenizer.json: named tokens, end tokens and chat templates.
void read_tokenizer_settings(const std::filesystem::path& folder, TokenizerParts& parts);

}  // namespace tandem
