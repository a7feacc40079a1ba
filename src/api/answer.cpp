#include "api/answer.h"

#include <algorithm>

#include "base/utf8.h"

namespace tandem::api {

Answer::Answer(const Tokenizer& tokenizer, const TextRules& rules)
    : rules_(&rules),
      tokenizer_(&tokenizer),
      detokenizer_(tokenizer, rules.decode),
      stop_filter_(rules.stop_strings, rules.keep_stop) {
  if (rules.parse) parser_.emplace(*rules.parse);
}

Piece Answer::push(GeneratedToken token) {
  const TokenId id = token.id;
  const bool is_end = std::ranges::count(rules_->end_tokens, id) != 0;
  ++tokens_;
  Piece piece;
  piece.tokens.push_back({std::move(token), characters_});
  if (!is_end || rules_->keep_stop)
    append(detokenizer_.push(id), parser_ && parser_->is_header(tokenizer_->is_special(id)), piece);
  if (is_end || met_stop_string()) close(FinishReason::stop, piece);
  return piece;
}

Piece Answer::finish(FinishReason reason) {
  Piece piece;
  close(reason, piece);
  return piece;
}

void Answer::append(const std::string& decoded, bool hidden, Piece& piece) {
  characters_ += utf8::count(decoded);
  sort(stop_filter_.push(decoded, !hidden && tokens_ > rules_->min_tokens), piece);
}

void Answer::sort(std::string_view text, Piece& piece) {
  if (parser_) {
    parser_->push(text, piece);
  } else {
    piece.text += text;
  }
}

void Answer::close(FinishReason reason, Piece& piece) {
  append(detokenizer_.finish(), /*hidden=*/false, piece);
  sort(stop_filter_.finish(), piece);
  if (parser_) parser_->finish(piece);
  piece.finish = met_stop_string() ? FinishReason::stop : reason;
  piece.has_called = parser_ && parser_->has_called() && piece.finish == FinishReason::stop;
  piece.stop_string = stop_filter_.met();
  finished_ = true;
}

}  // namespace tandem::api
