#include "text/tokenizer/unigram.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "text/tokenizer/spelling.h"

namespace tandem {
namespace {

constexpr double kUnknownPenalty = 10;  // An unknown scores this far below the rarest token.

// `tokenizers` reads a decimal by dividing its digits by a power of ten. That rounds twice, and
// leaves a quarter of real scores one bit off. The bit decides between spellings that would
// otherwise tie, such as "00" "0" and "0" "00".
double as_tokenizers_reads(double score) {
  std::array<char, 21> buffer{};
  const auto [end, error] = std::to_chars(buffer.data(), buffer.data() + buffer.size(),
                                          std::abs(score), std::chars_format::fixed);
  if (error != std::errc() || std::abs(score) > 1e15) return score;
  uint64_t digits = 0;
  double divisor = 1;
  bool in_fraction = false;
  for (const char character : std::string_view(buffer.data(), end)) {
    if (character == '.') {
      in_fraction = true;
      continue;
    }
    digits = 10 * digits + (character - '0');
    if (in_fraction) divisor *= 10;
  }
  return std::copysign(static_cast<double>(digits) / divisor, score);
}

}  // namespace

Unigram::Unigram(const Vocabulary& vocabulary, std::vector<double> scores, UnigramOptions options)
    : scores_(std::move(scores)), options_(options) {
  double lowest = std::numeric_limits<double>::max();
  for (TokenId id = 0; static_cast<size_t>(id) < vocabulary.size(); ++id) {
    if (vocabulary.text(id).empty()) continue;
    if (!std::isfinite(scores_[id])) fail("the score of token {} is not a finite number", id);
    pieces_.add(vocabulary.text(id), id);
    scores_[id] = as_tokenizers_reads(scores_[id]);
    lowest = std::min(lowest, scores_[id]);
  }
  unknown_score_ = lowest - kUnknownPenalty;
}

// The result is indexed by the offset at which a path ends. Between two equal paths, the first
// found wins.
std::vector<Unigram::Path> Unigram::best_paths(const Vocabulary& vocabulary,
                                               std::string_view word) const {
  std::vector<Path> paths(word.size() + 1);
  for (size_t at = 0; at < word.size();) {
    const auto offer = [&](TokenId id, size_t end, double score) {
      const double total = paths[at].score + score;
      if (paths[end].last_size == 0 || total > paths[end].score) {
        paths[end] = {total, static_cast<uint32_t>(end - at), id};
      }
    };
    const size_t next = utf8::next(word, at);
    bool is_known = false;
    pieces_.for_each_match(word, at, [&](TokenId id, size_t end) {
      if (vocabulary.is_control(id)) return;
      offer(id == options_.unknown ? -1 : id, end, scores_[id]);
      is_known = is_known || end == next;
    });
    if (!is_known) offer(-1, next, unknown_score_);
    at = next;
  }
  return paths;
}

void Unigram::append_unknown_reversed(const Vocabulary& vocabulary, std::string_view run,
                                      std::vector<TokenId>& ids) const {
  const size_t first = ids.size();
  for (size_t at = run.size(); options_.byte_fallback && at > 0; --at) {
    const auto id = vocabulary.find(byte_token(run[at - 1]));
    if (!id) break;
    ids.push_back(*id);
  }
  if (ids.size() - first == run.size()) return;
  if (!options_.unknown) {
    fail<RequestError>("The tokenizer cannot spell U+{:04X} and has no unknown token. Remove it.",
                       static_cast<uint32_t>(utf8::decode(run, 0)));
  }
  ids.resize(first);
  ids.push_back(*options_.unknown);
}

void Unigram::encode(const Vocabulary& vocabulary, std::string_view word,
                     std::vector<TokenId>& ids) const {
  const std::vector<Path> paths = best_paths(vocabulary, word);
  const auto first = static_cast<ptrdiff_t>(ids.size());
  for (size_t end = word.size(); end > 0;) {
    size_t begin = end - paths[end].last_size;
    if (paths[end].last >= 0) {
      ids.push_back(paths[end].last);
    } else {
      while (begin > 0 && paths[begin].last < 0) begin -= paths[begin].last_size;
      append_unknown_reversed(vocabulary, word.substr(begin, end - begin), ids);
    }
    end = begin;
  }
  std::reverse(ids.begin() + first, ids.end());
}

}  // namespace tandem
