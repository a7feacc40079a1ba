#include "text/infill.h"

#include <algorithm>

#include "text/marked_text.h"

namespace tandem {

struct Infill::Format {
  std::string_view before_prefix;
  std::string_view before_suffix;
  std::string_view before_middle;  // Without this token, the suffix comes first.
};

namespace {

constexpr Infill::Format kInfillFormats[]{
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},     // Qwen, Granite 4 and CodeGemma
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},           // Granite 3
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"},     // DeepSeek
    {"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"},  // GLM
    {"[PREFIX]", "[SUFFIX]", ""},                               // Mistral
};

// In training, a middle is followed by padding or by another file.
constexpr std::string_view kAfterMiddle[]{"<|endoftext|>", "<|fim_pad|>",   "<fim_pad>",
                                          "<|file_sep|>",  "<|repo_name|>", "<|file_separator|>"};

void add_if_token(std::string_view text, const Tokenizer& tokenizer, std::vector<TokenId>& ids) {
  const std::vector<TokenId> tokens = tokenizer.encode(text, {.add_special = false});
  if (tokens.size() == 1) ids.push_back(tokens.front());
}

std::vector<TokenId> tokens_of_format(const Infill::Format& format, const Tokenizer& tokenizer) {
  std::vector<TokenId> ids;
  for (const auto text : {format.before_prefix, format.before_suffix, format.before_middle})
    add_if_token(text, tokenizer, ids);
  return ids;
}

}  // namespace

std::optional<Infill> Infill::of(const Tokenizer& tokenizer) {
  for (const Format& format : kInfillFormats) {
    if (tokens_of_format(format, tokenizer).size() == (format.before_middle.empty() ? 2U : 3U))
      return Infill(tokenizer, format);
  }
  return std::nullopt;
}

std::vector<TokenId> Infill::encode(std::string_view prefix, std::string_view suffix,
                                    std::span<const Excerpt> excerpts) const {
  MarkedText text;
  const auto add = [&](std::string_view marker, std::string_view part) {
    text.append(marker, Origin::trusted);
    text.append(part, Origin::request);
  };
  constexpr std::string_view kProject = "<|repo_name|>";
  constexpr std::string_view kFile = "<|file_sep|>";
  std::vector<TokenId> separators;
  for (const std::string_view marker : {kProject, kFile})
    add_if_token(marker, *tokenizer_, separators);
  const bool names_files = separators.size() == 2 && !excerpts.empty();
  // The project's and the file's own names are llama.cpp's, since its clients send neither.
  if (names_files) add(kProject, "myproject\n");
  for (const auto& [name, content] : excerpts) {
    if (names_files) add(kFile, std::string(name) + "\n");
    add("", content);
    if (!names_files) add("", "\n\n");
  }
  if (names_files) add(kFile, "filename\n");
  if (format_->before_middle.empty()) {
    add(format_->before_suffix, suffix);
    add(format_->before_prefix, prefix);
  } else {
    add(format_->before_prefix, prefix);
    add(format_->before_suffix, suffix);
    add(format_->before_middle, "");
  }
  std::vector<TokenId> markers = tokenizer_->markers("");
  std::ranges::copy(end_tokens(), std::back_inserter(markers));
  std::ranges::sort(markers);
  return tokenizer_->encode_prompt(text, markers);
}

std::vector<TokenId> Infill::end_tokens() const {
  std::vector<TokenId> ids = tokens_of_format(*format_, *tokenizer_);
  for (const std::string_view text : kAfterMiddle) add_if_token(text, *tokenizer_, ids);
  return ids;
}

}  // namespace tandem
