#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>

#include "text/tokenizer.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/parts.h"

namespace tandem::testing {

// Ids below 256 are bytes.
inline constexpr TokenId kBos = 256;
inline constexpr TokenId kEos = 257;
inline constexpr TokenId kStart = 258;
inline constexpr TokenId kEnd = 259;
inline constexpr TokenId kUser = 260;
inline constexpr TokenId kCall = 261;
inline constexpr TokenId kBold = 262;

// A tokenizer with no merges, which adds BOS.
inline TokenizerParts tiny_parts() {
  TokenizerParts parts;
  parts.vocabulary = Vocabulary(256);
  for (TokenId id = 0; id < 256; ++id) {
    parts.vocabulary.add(id, to_byte_level(std::string(1, static_cast<char>(id))));
  }
  parts.pre_tokenizer.add(PreTokenizer::ToByteLevel{});
  parts.model = std::make_unique<RankedBpe>(0, BpeOptions{});
  parts.spelling.byte_level = true;
  parts.added.add({.id = kBos, .text = "<s>", .special = true});
  parts.added.add({.id = kEos, .text = "</s>", .special = true});
  parts.added.add({.id = kStart, .text = "<|im_start|>", .special = true});
  parts.added.add({.id = kEnd, .text = "<|im_end|>", .special = true});
  parts.added.add({.id = kUser, .text = "<|user|>"});
  parts.added.add({.id = kCall, .text = "<tool_call>"});
  parts.added.add({.id = kBold, .text = "<b>"});
  parts.prefix = {kBos};
  parts.bos = kBos;
  parts.eos = kEos;
  parts.named_tokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}};
  return parts;
}

inline std::shared_ptr<const Tokenizer> tiny_tokenizer(TokenizerParts parts = tiny_parts()) {
  return std::make_shared<const Tokenizer>(std::move(parts));
}

// The text of some tokens, with each added token in braces.
inline std::string shown(const Tokenizer& tokenizer, std::span<const TokenId> ids) {
  std::string text;
  for (const TokenId id : ids) {
    if (id >= kBos) text += '{';
    text += tokenizer.token_bytes(id);
    if (id >= kBos) text += '}';
  }
  return text;
}

}  // namespace tandem::testing
