#include "api/generation/choice_decoder.h"

#include <algorithm>

#include "base/utf8.h"

namespace tandem::api {

ChoiceDecoder::ChoiceDecoder(const Tokenizer& tokenizer, const TextRules& rules)
    : rules_(&rules),
      tokenizer_(&tokenizer),
      detokenizer_(tokenizer, rules.decode),
      stop_filter_(rules.stop_strings, rules.keep_stop) {
  if (rules.parse) parser_.emplace(*rules.parse);
}

ChoiceDelta ChoiceDecoder::push(GeneratedToken token) {
  const TokenId id = token.id;
  const bool is_end = std::ranges::count(rules_->end_tokens, id) != 0;
  ++tokens_;
  ChoiceDelta delta;
  delta.tokens.push_back({std::move(token), characters_});
  if (!is_end || rules_->keep_stop)
    append(detokenizer_.push(id), parser_ && parser_->is_header(tokenizer_->is_special(id)), delta);
  if (is_end || met_stop_string()) close(FinishReason::stop, delta);
  return delta;
}

ChoiceDelta ChoiceDecoder::finish(FinishReason reason) {
  ChoiceDelta delta;
  close(reason, delta);
  return delta;
}

void ChoiceDecoder::append(const std::string& decoded, bool hidden, ChoiceDelta& delta) {
  characters_ += utf8::count(decoded);
  sort(stop_filter_.push(decoded, !hidden && tokens_ > rules_->min_tokens), delta);
}

void ChoiceDecoder::sort(std::string_view text, ChoiceDelta& delta) {
  if (parser_) {
    parser_->push(text, delta);
  } else {
    delta.text += text;
  }
}

void ChoiceDecoder::close(FinishReason reason, ChoiceDelta& delta) {
  append(detokenizer_.finish(), /*hidden=*/false, delta);
  sort(stop_filter_.finish(), delta);
  if (parser_) parser_->finish(delta);
  delta.finish = met_stop_string() ? FinishReason::stop : reason;
  delta.has_called = parser_ && parser_->has_called() && delta.finish == FinishReason::stop;
  delta.stop_string = stop_filter_.met();
  finished_ = true;
}

}  // namespace tandem::api
