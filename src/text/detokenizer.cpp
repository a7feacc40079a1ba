#include "text/detokenizer.h"

#include <algorithm>

#include "base/utf8.h"

namespace tandem {

Detokenizer::Detokenizer(const Tokenizer& tokenizer, DecodeOptions options)
    : tokenizer_(&tokenizer),
      keep_special_(options.keep_special),
      spelled_(std::move(options.spelled)),
      strip_space_(!options.continuation && tokenizer.strips_leading_space()) {}

bool Detokenizer::skips(TokenId id) const {
  if (keep_special_ || std::ranges::count(spelled_, id) > 0) return false;
  const auto& ends = tokenizer_->end_tokens();
  return tokenizer_->is_special(id) || std::binary_search(ends.begin(), ends.end(), id);
}

std::string Detokenizer::push(TokenId id) {
  if (skips(id)) return {};

  held_ += tokenizer_->token_bytes(id);
  std::string_view rest = held_;
  if (strip_space_ && !rest.empty()) {
    if (rest.front() == ' ') rest.remove_prefix(1);
    strip_space_ = false;
  }
  std::string text;
  while (!rest.empty()) {
    const auto [kind, size] = utf8::classify(rest);
    if (kind == utf8::Prefix::Kind::unfinished) break;
    text += kind == utf8::Prefix::Kind::character ? rest.substr(0, size) : utf8::kReplacement;
    rest.remove_prefix(size);
  }
  held_.erase(0, held_.size() - rest.size());
  return text;
}

std::string Detokenizer::finish() {
  if (held_.empty()) return {};
  held_.clear();
  return std::string(utf8::kReplacement);
}

}  // namespace tandem
