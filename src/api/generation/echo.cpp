#include "api/generation/echo.h"

#include "base/utf8.h"
#include "text/detokenizer.h"

namespace tandem::api {
namespace {

std::string spell(std::span<const TokenId> tokens, const Tokenizer& tokenizer) {
  Detokenizer detokenizer(tokenizer, {.keep_special = true});
  std::string text;
  for (const TokenId id : tokens) text += detokenizer.push(id);
  return text + detokenizer.finish();
}

// Returns where each token starts in the text, in characters. The offsets are approximate after a
// character that the tokenizer normalised into more or fewer.
std::vector<size_t> offsets(const Prompt& prompt, std::string_view text,
                            const Tokenizer& tokenizer) {
  Detokenizer detokenizer(tokenizer, {.keep_special = true});
  std::vector<size_t> result;
  size_t characters = 0;
  for (const TokenId id : prompt.tokens) {
    result.push_back(characters);
    const bool was_added =
        prompt.text && tokenizer.is_special(id) && !text.starts_with(tokenizer.token_bytes(id));
    if (was_added) continue;
    for (size_t left = utf8::count(detokenizer.push(id)); left > 0 && !text.empty(); --left) {
      text.remove_prefix(utf8::next(text, 0));
      ++characters;
    }
  }
  return result;
}

}  // namespace

ChoiceDelta echo(const Prompt& prompt, const ScoredPrompt* scores, const Tokenizer& tokenizer) {
  ChoiceDelta delta;
  delta.text = prompt.text ? *prompt.text : spell(prompt.tokens, tokenizer);
  if (scores == nullptr) return delta;
  for (const size_t offset : offsets(prompt, delta.text, tokenizer)) {
    const size_t position = delta.echoed.size();
    delta.echoed.push_back(
        {position == 0 ? GeneratedToken{prompt.tokens[0], 0, {}} : scores->tokens.at(position - 1),
         offset});
  }
  return delta;
}

}  // namespace tandem::api
