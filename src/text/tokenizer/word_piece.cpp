#include "text/tokenizer/word_piece.h"

namespace tandem {

WordPiece::WordPiece(const Vocabulary& vocabulary, const WordPieceOptions& options)
    : unknown_(options.unknown), max_word_characters_(options.max_word_characters) {
  for (TokenId id = 0; static_cast<size_t>(id) < vocabulary.size(); ++id) {
    const std::string_view text = vocabulary.text(id);
    starts_.add(text, id);  // A word may itself begin with "##".
    if (text.starts_with(options.continuation)) {
      continuations_.add(text.substr(options.continuation.size()), id);
    }
  }
}

void WordPiece::encode(const Vocabulary& vocabulary, std::string_view word,
                       std::vector<TokenId>& ids) const {
  if (word.size() > max_word_characters_ && utf8::count(word) > max_word_characters_) {
    ids.push_back(unknown_);
    return;
  }
  const size_t first = ids.size();
  for (size_t at = 0; at < word.size();) {
    TokenId longest = -1;
    size_t longest_end = at;
    (at == 0 ? starts_ : continuations_).for_each_match(word, at, [&](TokenId id, size_t end) {
      if (vocabulary.is_control(id)) return;
      longest = id;
      longest_end = end;
    });
    if (longest < 0) {
      ids.resize(first);
      ids.push_back(unknown_);
      return;
    }
    ids.push_back(longest);
    at = longest_end;
  }
}

}  // namespace tandem
