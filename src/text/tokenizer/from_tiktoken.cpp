// Reads Kimi's tiktoken.model, in which each line is a token's bytes in base64, and its rank.

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/files.h"
#include "text/tokenizer/base64.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/parts.h"

namespace tandem {
namespace {

constexpr size_t kMaxTiktokenBytes = size_t{256} << 20;
// These ids follow the ranks. tokenizer_config.json names the ones that are in use.
constexpr TokenId kReservedTokens = 256;

Vocabulary read_tiktoken_ranks(std::string_view text) {
  Vocabulary vocabulary(std::ranges::count(text, '\n') + 1);
  for (size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty()) continue;
    const size_t space = std::min(line.find(' '), line.size() - 1);
    const std::optional<std::string> bytes = decode_base64(line.substr(0, space));
    const std::string_view digits = line.substr(space + 1);
    size_t rank = 0;
    const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), rank);
    if (!bytes || bytes->empty() || fault != std::errc() || end != digits.end() ||
        rank != vocabulary.size()) {
      fail("line {} is not a token in base64 and the rank {}", number, vocabulary.size());
    }
    vocabulary.add(static_cast<TokenId>(rank), to_byte_level(*bytes));
  }
  for (int byte = 0; byte <= UINT8_MAX; ++byte) {
    if (!vocabulary.find(to_byte_level(std::string(1, static_cast<char>(byte)))))
      fail("it has no token for the byte {}", byte);
  }
  return vocabulary;
}

}  // namespace

TokenizerParts read_tiktoken_folder(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "tiktoken.model";
  const std::string text = read_file(file, kMaxTiktokenBytes);
  TokenizerParts parts;
  try {
    parts.vocabulary = read_tiktoken_ranks(text);
  } catch (const Error& error) {
    fail("{} cannot be used: {}. Download it again.", file.string(), error.what());
  }
  const auto size = static_cast<TokenId>(parts.vocabulary.size());
  for (TokenId id = size; id < size + kReservedTokens; ++id)
    parts.added.add({.id = id, .text = fmt::format("<|reserved_token_{}|>", id), .special = true});
  parts.model = make_tiktoken_bpe(parts.vocabulary.size());
  parts.pre_tokenizer.add(PreTokenizer::Split{Regex(kKimiPattern)});
  parts.pre_tokenizer.add(PreTokenizer::ToByteLevel{});
  parts.spelling.byte_level = true;
  read_tokenizer_settings(folder, parts);
  // The file does not say how to split text, so another family's would give wrong tokens.
  if (parts.added.find("[BOS]") == nullptr) {
    fail(
        "{} is supported only for Kimi, whose tokenizer_config.json lists the token [BOS]. Add "
        "that "
        "file, or write a tokenizer.json with transformers' save_pretrained.",
        file.string());
  }
  return parts;
}

}  // namespace tandem
