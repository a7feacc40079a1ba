#include "text/tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "text/end_tokens.h"
#include "text/tokenizer/parts.h"

namespace tandem {
namespace {

// Offsets within a word are 32 bits wide, and a word can be the whole text.
constexpr size_t kMaxTextBytes = size_t{64} << 20;

bool is_bracketed(std::string_view text) {
  return text.size() > 2 && ((text.front() == '<' && text.back() == '>') ||
                             (text.front() == '[' && text.back() == ']'));
}

// Matches texts such as <|im_start|>, DeepSeek's <｜User｜> and ｜DSML｜, and MiniMax's ]~b].
bool is_spelled_as_marker(std::string_view text) {
  return text.starts_with("<|") || text.starts_with("<\uFF5C") ||
         (text.size() > 3 &&
          (text.starts_with("\uFF5C") || text.starts_with("]~") || text.starts_with("]<]")));
}

void complete_end_tokens(TokenizerParts& parts) {
  auto& ends = parts.end_tokens;
  if (parts.eos) ends.push_back(*parts.eos);
  const auto has_token = [&](std::string_view text) { return parts.added.find(text) != nullptr; };
  for (const std::string_view name : end_of_turn_names(has_token)) {
    if (const AddedToken* token = parts.added.find(name)) ends.push_back(token->id);
  }
  std::sort(ends.begin(), ends.end());
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
}

std::unique_ptr<const TokenizerParts> complete(TokenizerParts parts) {
  complete_end_tokens(parts);
  parts.added.index(parts.normalizer);
  for (const auto& [id, token] : parts.added.all()) {
    // Merges can produce such a token's text only where it was refused as a forged marker.
    const bool always_matched = is_bracketed(token.text) && !token.normalized && !token.single_word;
    if (token.special || always_matched) parts.vocabulary.mark_control(id);
  }
  return std::make_unique<const TokenizerParts>(std::move(parts));
}

// Added tokens are cut out of the raw text, then out of the normalised text. What remains is split
// into words, and the model encodes each word.
void encode_text(const TokenizerParts& parts, const MarkedText& text,
                 const AddedTokens::Rules& rules, std::vector<TokenId>& ids) {
  if (text.size() > kMaxTextBytes) {
    fail<RequestError>("The text has {} bytes, and the tokenizer's limit is {} MiB. Shorten it.",
                       text.size(), kMaxTextBytes >> 20);
  }
  utf8::require_valid(text.view(), "The text");
  const PreTokenizer::Sink encode_word = [&](std::string_view word) {
    parts.model->encode(parts.vocabulary, word, ids);
  };
  for (const auto& raw : parts.added.split(text, AddedTokens::Stage::raw, rules)) {
    if (raw.token) {
      ids.push_back(*raw.token);
      continue;
    }
    const MarkedText normal = parts.normalizer.apply(text.slice(raw.begin, raw.end));
    for (const auto& piece : parts.added.split(normal, AddedTokens::Stage::normalized, rules)) {
      if (piece.token) {
        ids.push_back(*piece.token);
      } else {
        parts.pre_tokenizer.split(normal.view().substr(piece.begin, piece.end - piece.begin),
                                  raw.begin == 0 && piece.begin == 0, encode_word);
      }
    }
  }
}

}  // namespace

std::shared_ptr<const Tokenizer> Tokenizer::load(const std::filesystem::path& folder_or_gguf) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder_or_gguf, ignored)) {
    return std::make_shared<const Tokenizer>(read_gguf_tokenizer(folder_or_gguf));
  }
  // A fine-tune's added tokens are only in tokenizer.json, so that file wins.
  const auto file = folder_or_gguf / "tokenizer.json";
  const auto tekken = folder_or_gguf / "tekken.json";
  const bool has_json = std::filesystem::exists(file, ignored);
  if (!has_json && !std::filesystem::exists(tekken, ignored)) {
    if (std::filesystem::exists(folder_or_gguf / "tiktoken.model", ignored))
      return std::make_shared<const Tokenizer>(read_tiktoken_folder(folder_or_gguf));
    fail("{} has no tokenizer.json. Write one with transformers' save_pretrained, or use a GGUF.",
         folder_or_gguf.string());
  }
  TokenizerParts parts = has_json ? read_tokenizer_json(file) : read_tekken_json(tekken);
  read_tokenizer_settings(folder_or_gguf, parts);
  return std::make_shared<const Tokenizer>(std::move(parts));
}

Tokenizer::Tokenizer(TokenizerParts parts) : parts_(complete(std::move(parts))) {}
Tokenizer::~Tokenizer() = default;

std::vector<TokenId> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  std::vector<TokenId> ids;
  if (options.add_special) ids = parts_->prefix;
  encode_text(*parts_, MarkedText(text), {options.parse_special, {}}, ids);
  if (options.add_special) ids.insert(ids.end(), parts_->suffix.begin(), parts_->suffix.end());
  return ids;
}

std::vector<TokenId> Tokenizer::encode_prompt(const MarkedText& prompt,
                                              std::span<const TokenId> markers) const {
  std::vector<TokenId> ids;
  encode_text(*parts_, prompt, {true, markers}, ids);
  const std::optional<TokenId> bos = parts_->prompt_start;
  if (bos && (ids.empty() || ids.front() != *bos)) ids.insert(ids.begin(), *bos);
  return ids;
}

void Tokenizer::add_missing_special(std::vector<TokenId>& ids) const {
  const std::vector<TokenId>& prefix = parts_->prefix;
  const std::vector<TokenId>& suffix = parts_->suffix;
  const bool has_prefix =
      ids.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), ids.begin());
  const bool has_suffix =
      ids.size() >= suffix.size() && std::equal(suffix.rbegin(), suffix.rend(), ids.rbegin());
  if (!has_prefix) ids.insert(ids.begin(), prefix.begin(), prefix.end());
  if (!has_suffix) ids.insert(ids.end(), suffix.begin(), suffix.end());
}

const std::vector<TokenId>& Tokenizer::prefix() const { return parts_->prefix; }
const std::vector<TokenId>& Tokenizer::suffix() const { return parts_->suffix; }
const PairFrame& Tokenizer::pair_frame() const { return parts_->pair_frame; }

std::vector<TokenId> Tokenizer::markers(std::string_view template_source) const {
  std::vector<TokenId> ids;
  for (const auto& [id, token] : parts_->added.all()) {
    if (token.special) continue;
    const std::string_view text = token.text;
    if (is_spelled_as_marker(text) ||
        std::binary_search(end_tokens().begin(), end_tokens().end(), id) ||
        (is_bracketed(text) && template_source.find(text) != std::string_view::npos)) {
      ids.push_back(id);
    }
  }
  return ids;
}

size_t Tokenizer::size() const {
  const auto& added = parts_->added.all();
  return std::max<size_t>(parts_->vocabulary.size(), added.empty() ? 0 : added.rbegin()->first + 1);
}

std::optional<TokenId> Tokenizer::bos() const { return parts_->bos; }
std::optional<TokenId> Tokenizer::eos() const { return parts_->eos; }
const std::vector<TokenId>& Tokenizer::end_tokens() const { return parts_->end_tokens; }

bool Tokenizer::is_special(TokenId id) const {
  const AddedToken* token = parts_->added.find(id);
  return token != nullptr && token->special;
}

std::string Tokenizer::token_bytes(TokenId id) const {
  const AddedToken* token = parts_->added.find(id);
  if (token == nullptr) return parts_->spelling.bytes(parts_->vocabulary.text(id));
  // An added token is stored as plain text, apart from SentencePiece's sign for a space.
  return token->special ? token->text : parts_->spelling.with_spaces(token->text);
}

bool Tokenizer::strips_leading_space() const { return parts_->spelling.strips_leading_space; }

const std::map<std::string, std::string>& Tokenizer::named_tokens() const {
  return parts_->named_tokens;
}

const std::map<std::string, std::string>& Tokenizer::chat_templates() const {
  return parts_->chat_templates;
}

}  // namespace tandem
