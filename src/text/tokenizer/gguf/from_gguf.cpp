// Reads the tokenizer.* keys of a GGUF file.

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/gguf.h"
#include "text/end_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/deepseek_template.h"
#include "text/tokenizer/gguf/fields.h"
#include "text/tokenizer/gguf/ollama_templates.h"
#include "text/tokenizer/gguf/pre_tokenizers.h"
#include "text/tokenizer/parts.h"

namespace tandem::gguf_tokenizer {
namespace {

enum TokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

void read_tokens(const GgufMetadata& file, bool word_pieces, TokenizerParts& parts) {
  const auto* tokens = file.strings("tokenizer.ggml.tokens");
  const auto* types = file.integers("tokenizer.ggml.token_type");
  if (tokens == nullptr || tokens->empty()) corrupt(file, "tokenizer.ggml.tokens is missing");
  if (types != nullptr && types->size() != tokens->size()) {
    corrupt(file, "tokenizer.ggml.token_type does not have one entry for each token");
  }
  naming_file(file, [&] {
    parts.vocabulary = Vocabulary(tokens->size());
    for (TokenId id = 0; static_cast<size_t>(id) < tokens->size(); ++id) {
      const std::string& text = (*tokens)[id];
      const int64_t type = types != nullptr ? (*types)[id] : int64_t{kNormal};
      // Converters fill the embedding's spare rows with placeholders, which spell nothing.
      const bool is_padding = type == kUnused && text.starts_with("[PAD");
      const bool is_added = type == kUnknown || type == kControl || type == kUserDefined;
      // Converters mark even an added token as the start of a word.
      const bool respelled = word_pieces && (!is_added || text.starts_with(kSentencePieceSpace));
      const std::string spelled = respelled ? word_piece_text(text) : text;
      parts.vocabulary.add(id, is_padding ? std::string_view() : spelled);
      if (is_added) parts.added.add({.id = id, .text = spelled, .special = type != kUserDefined});
    }
  });
}

void read_merges(const GgufMetadata& file, const BpeOptions& options, TokenizerParts& parts) {
  const auto* merges = file.strings("tokenizer.ggml.merges");
  if (merges == nullptr) corrupt(file, "tokenizer.ggml.merges is missing");
  naming_file(file, [&] {
    auto bpe = std::make_unique<RankedBpe>(merges->size(), options);
    for (const std::string& merge : *merges) bpe->add_merge(parts.vocabulary, merge);
    parts.model = std::move(bpe);
  });
}

void read_byte_level(const GgufMetadata& file, const Family& family, TokenizerParts& parts) {
  if (file.boolean("tokenizer.ggml.normalizer.nfc").value_or(family.nfc))
    parts.normalizer.add(Normalizer::UnicodeForm{true, false});
  if (!family.joins_next.empty()) {
    parts.pre_tokenizer.add(
        PreTokenizer::Split{Regex(family.joins_next), PreTokenizer::Behavior::with_next});
  }
  for (const std::string& pattern : family.patterns) {
    parts.pre_tokenizer.add(PreTokenizer::Split{Regex(pattern)});
  }
  parts.pre_tokenizer.add(PreTokenizer::ToByteLevel{});
  parts.spelling.byte_level = true;
  if (family.is_tiktoken) {
    parts.model = make_tiktoken_bpe(parts.vocabulary.size());
    return;
  }

  BpeOptions options;
  options.ignore_merges = family.ignore_merges;
  read_merges(file, options, parts);
}

// Gemma 4 spells its tokens the same way, but merges them by rank and not by score.
void read_sentence_piece(const GgufMetadata& file, bool by_rank, TokenizerParts& parts) {
  for (const char* key :
       {"tokenizer.ggml.remove_extra_whitespaces", "tokenizer.ggml.precompiled_charsmap"}) {
    if (file.has(key) && (std::string_view(key).ends_with("map") || *file.boolean(key))) {
      fail("{} sets {}, which is not supported. Choose another model.", file.file_name(), key);
    }
  }
  const std::string space(kSentencePieceSpace);
  // No Gemma puts a space before a text, and Ollama's files leave the key out.
  const bool is_gemma = file.string("general.architecture").value_or("").starts_with("gemma");
  const bool prefixed =
      file.boolean("tokenizer.ggml.add_space_prefix").value_or(!by_rank && !is_gemma);
  if (prefixed) parts.normalizer.add(Normalizer::Prepend{space});
  parts.normalizer.add(Normalizer::Replace{" ", space});
  parts.spelling = {false, true, space, prefixed};

  // A marker that was refused as a whole must not be rebuilt by merges.
  for (const auto& [id, token] : parts.added.all()) parts.vocabulary.mark_control(id);
  BpeOptions options;
  options.byte_fallback = options.fuse_unknown = true;
  options.unknown = token_id(file, "unknown", parts);
  if (!options.unknown) options.unknown = parts.vocabulary.find("<unk>");
  if (by_rank) {
    read_merges(file, options, parts);
    return;
  }
  parts.model = std::make_unique<ScoredBpe>(token_scores(file, parts), options);
}

// A converter may have typed the marker as ordinary text, which would split it into pieces in a
// prompt. But some files point a special id at a plain comma, which has to stay text.
void declare_marker(const GgufMetadata& file, TokenId id, bool special, TokenizerParts& parts) {
  const std::string text(parts.vocabulary.text(id));
  if (parts.added.find(id) != nullptr || text.size() <= 2 || text.front() != '<') return;
  naming_file(file, [&] { parts.added.add({.id = id, .text = text, .special = special}); });
}

// Matches texts such as <|im_start|>, <turn|> or <start_of_turn>, but not a tag such as <b>.
bool looks_like_marker(std::string_view text) {
  return text.size() > 4 && text.starts_with('<') && text.ends_with('>') &&
         (text.starts_with("<|") || text.starts_with("<\uFF5C") || text.ends_with("|>") ||
          text == "<start_of_turn>");
}

void read_chat_tokens(const GgufMetadata& file, TokenizerParts& parts) {
  const std::string source = file.string("tokenizer.chat_template").value_or("");
  const auto size = static_cast<TokenId>(parts.vocabulary.size());
  for (const TokenId id : gguf_end_tokens(file)) {
    if (id >= size) continue;
    parts.end_tokens.push_back(id);
    declare_marker(file, id, true, parts);
  }
  for (TokenId id = 0; id < size; ++id) {
    const std::string_view text = parts.vocabulary.text(id);
    if (parts.added.find(id) == nullptr && looks_like_marker(text) &&
        source.find(text) != std::string::npos) {
      declare_marker(file, id, false, parts);
    }
  }
}

void read_named_tokens(const GgufMetadata& file, TokenizerParts& parts) {
  parts.bos = token_id(file, "bos", parts);
  parts.eos = token_id(file, "eos", parts);
  for (const auto& [key, name] :
       {std::pair{"bos", "bos_token"}, std::pair{"eos", "eos_token"},
        std::pair{"unknown", "unk_token"}, std::pair{"padding", "pad_token"}}) {
    const auto id = token_id(file, key, parts);
    if (!id) continue;
    parts.named_tokens[name] = parts.vocabulary.text(*id);
    declare_marker(file, *id, true, parts);
  }
  for (const char* key : {"eot", "eom"}) {
    if (const auto id = token_id(file, key, parts)) parts.end_tokens.push_back(*id);
  }
}

// In a pair, each text is followed by the same tokens as a single text. RoBERTa and similar models
// also put a separator between the two.
void read_frames(const GgufMetadata& file, bool adds_bos, bool adds_eos, TokenizerParts& parts) {
  // Gemma 4 writes nonsense without a BOS, though its early files say that it takes none.
  const bool is_gemma4 = std::ranges::any_of(
      std::array{"general.architecture", "tokenizer.ggml.model", "tokenizer.ggml.pre"},
      [&](const char* key) { return file.string(key) == "gemma4"; });
  if (parts.bos && (is_gemma4 || file.boolean("tokenizer.ggml.add_bos_token").value_or(adds_bos))) {
    parts.prefix = {*parts.bos};
    // llama.cpp adds BOS to a chat too, so many files' templates leave it out.
    parts.prompt_start = parts.bos;
  }
  if (parts.eos && file.boolean("tokenizer.ggml.add_eos_token").value_or(adds_eos)) {
    parts.suffix = {*parts.eos};
  }
  parts.pair_frame = {parts.prefix, parts.suffix, parts.suffix};
  if (file.boolean("tokenizer.ggml.add_sep_token").value_or(!parts.suffix.empty())) {
    const auto separator = token_id(file, "seperator", parts);  // GGUF's own spelling.
    if (separator) parts.pair_frame.between.push_back(*separator);
  }
}

// A pair is [CLS] A [SEP] B [SEP], and the mask stands for a word with the space before it.
void frame_as_bert(TokenizerParts& parts) {
  parts.pair_frame.between = parts.suffix;
  if (const AddedToken* known = parts.added.find("[MASK]")) {
    AddedToken mask = *known;
    mask.lstrip = true;
    parts.added.add(std::move(mask));
  }
}

// Phi-3's markers swallow the line break that its template writes after them, which a GGUF file has
// no way to say.
void strip_after_phi3_markers(TokenizerParts& parts) {
  for (auto [id, token] : std::map(parts.added.all())) {
    token.rstrip = token.text != "<unk>" && token.text != "<s>" && token.text != "<|endoftext|>";
    parts.added.add(std::move(token));
  }
}

TokenizerParts read_gguf_parts(const GgufMetadata& file, std::string_view model) {
  if (model != "gpt2" && model != "llama" && model != "gemma4" && model != "bert" &&
      model != "t5") {
    fail(
        "{} uses the tokenizer model '{}', which is not supported. Choose a model with a BPE, "
        "WordPiece or Unigram tokenizer.",
        file.file_name(), printable(model));
  }
  TokenizerParts parts;
  read_tokens(file, model == "bert", parts);
  read_named_tokens(file, parts);
  if (model != "bert" && model != "t5") read_chat_tokens(file, parts);
  if (model == "bert") {
    read_word_piece(file, parts);
  } else if (model == "t5") {
    read_unigram(file, parts);
    // XLM-RoBERTa has a BOS and uses it. T5 has none.
    read_frames(file, true, true, parts);
  } else if (model == "gpt2") {
    const Family family = find_family(file);
    read_byte_level(file, family, parts);
    read_frames(file, family.adds_bos, false, parts);
    if (family.is_framed_as_bert) frame_as_bert(parts);
  } else {
    // Ollama's Gemma 4 files name the wrong model, but have the merges.
    const bool by_rank = model == "gemma4" || (file.string("tokenizer.ggml.pre") == "gemma4" &&
                                               file.has("tokenizer.ggml.merges"));
    if (file.string("general.architecture") == "phi3") strip_after_phi3_markers(parts);
    read_sentence_piece(file, by_rank, parts);
    read_frames(file, true, false, parts);
  }
  return parts;
}

}  // namespace
}  // namespace tandem::gguf_tokenizer

namespace tandem {

TokenizerParts read_gguf_tokenizer(const std::filesystem::path& path) {
  const GgufMetadata file = GgufMetadata::read(path);
  const auto model = file.string("tokenizer.ggml.model");
  if (!model) gguf_tokenizer::corrupt(file, "tokenizer.ggml.model is missing");
  TokenizerParts parts = gguf_tokenizer::read_gguf_parts(file, *model);
  if (auto source = file.string("tokenizer.chat_template")) {
    parts.chat_templates["default"] = std::move(*source);
  } else if (auto own = gguf_tokenizer::template_for_ollama_file(file, parts.vocabulary)) {
    parts.chat_templates["default"] = std::move(*own);
  }
  // Early files of DeepSeek V3.2 name the architecture of V3.
  const auto architecture = file.string("general.architecture");
  if (architecture == "deepseek32" || architecture == "deepseek2") add_deepseek_template(parts);
  if (auto source = file.string("tokenizer.chat_template.tool_use")) {
    parts.chat_templates["tool_use"] = std::move(*source);
  }
  return parts;
}

}  // namespace tandem
