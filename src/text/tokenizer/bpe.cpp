#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/spelling.h"

namespace tandem {
namespace {

constexpr TokenId kNoToken = -1;

// A part of the word, in a list that is linked by index. A symbol that was merged away has size 0.
struct Symbol {
  TokenId id;
  uint32_t begin;
  uint32_t size;
  int32_t previous = -1;
  int32_t next = -1;
};

struct Joined {
  double cost;  // The cheapest merge goes first, and among equals the leftmost.
  TokenId id;
};

struct Candidate {
  Joined joined;
  int32_t left;
  uint32_t size;  // The two symbols' total size. It is stale once either has been merged elsewhere.
  bool operator<(const Candidate& other) const {
    return std::tie(other.joined.cost, other.left) < std::tie(joined.cost, left);
  }
};

// Merges until `join(left, right)` offers nothing for any neighbours. The heap makes it O(n log n).
template <class Join>
void merge_all(std::vector<Symbol>& symbols, const Join& join) {
  const auto count = static_cast<int32_t>(symbols.size());
  if (count < 2) return;
  for (int32_t i = 0; i < count; ++i) {
    symbols[i].previous = i - 1;
    symbols[i].next = i + 1 < count ? i + 1 : -1;
  }
  std::vector<Candidate> heap;
  heap.reserve(count);
  const auto offer = [&](int32_t index) {
    if (index < 0 || symbols[index].next < 0) return;
    const Symbol& left = symbols[index];
    const Symbol& right = symbols[left.next];
    if (const std::optional<Joined> joined = join(left, right)) {
      heap.push_back({*joined, index, left.size + right.size});
      std::push_heap(heap.begin(), heap.end());
    }
  };
  for (int32_t i = 0; i < count; ++i) offer(i);

  while (!heap.empty()) {
    std::pop_heap(heap.begin(), heap.end());
    const Candidate best = heap.back();
    heap.pop_back();
    Symbol& left = symbols[best.left];
    if (left.size == 0 || left.next < 0) continue;
    Symbol& right = symbols[left.next];
    if (left.size + right.size != best.size) continue;
    left.id = best.joined.id;
    left.size = best.size;
    left.next = right.next;
    right.size = 0;
    if (left.next >= 0) symbols[left.next].previous = best.left;
    offer(left.previous);
    offer(best.left);
  }
  std::erase_if(symbols, [](const Symbol& symbol) { return symbol.size == 0; });
}

// Appends the fallback tokens for a character that has no token.
void fall_back(const Vocabulary& vocabulary, const BpeOptions& options, std::string_view character,
               bool starts_word, std::vector<TokenId>& ids) {
  if (options.byte_fallback) {
    const size_t start = ids.size();
    for (const char byte : character) {
      if (const auto id = vocabulary.find(byte_token(byte))) ids.push_back(*id);
    }
    if (ids.size() == start + character.size()) return;
    ids.resize(start);
  }
  if (!options.unknown) return;
  const bool fuses =
      options.fuse_unknown && !starts_word && !ids.empty() && ids.back() == *options.unknown;
  if (!fuses) ids.push_back(*options.unknown);
}

// Appends the word's own token, if it has one and the options prefer that to merging.
bool take_whole(const Vocabulary& vocabulary, const BpeOptions& options, std::string_view word,
                std::vector<TokenId>& ids) {
  const auto id = options.ignore_merges ? vocabulary.find_ordinary(word) : std::nullopt;
  if (id) ids.push_back(*id);
  return id.has_value();
}

}  // namespace

RankedBpe::RankedBpe(size_t merge_count, BpeOptions options) : options_(std::move(options)) {
  if (merge_count > 4 * kMaxTokens) {
    fail("it has {} merges, and the limit is {}", merge_count, 4 * kMaxTokens);
  }
  slots_.resize(std::bit_ceil(merge_count + merge_count / 2 + 1));
}

void RankedBpe::add_merge(const Vocabulary& vocabulary, std::string_view left,
                          std::string_view right) {
  joined_.assign(left).append(right);
  const auto left_id = vocabulary.find(left);
  const auto right_id = vocabulary.find(right);
  const auto result = vocabulary.find(joined_);
  if (!left_id || !right_id || !result) {
    fail("the merge of '{}' and '{}' needs a token that the vocabulary lacks", printable(left),
         printable(right));
  }
  slots_[slot_of(*left_id, *right_id)] = {*left_id, *right_id, *result, next_rank_++};
}

void RankedBpe::add_merge(const Vocabulary& vocabulary, std::string_view pair) {
  const size_t space = pair.find(' ', 1);
  if (space == std::string_view::npos) fail("the merge '{}' is not a pair", printable(pair));
  add_merge(vocabulary, pair.substr(0, space), pair.substr(space + 1));
}

size_t RankedBpe::slot_of(TokenId left, TokenId right) const {
  const size_t mask = slots_.size() - 1;
  const uint64_t key = static_cast<uint64_t>(left) * kMaxTokens + right;
  size_t slot = (key * 0x9E3779B97F4A7C15 >> 32) & mask;
  while (slots_[slot].left >= 0 && (slots_[slot].left != left || slots_[slot].right != right)) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

void RankedBpe::encode(const Vocabulary& vocabulary, std::string_view word,
                       std::vector<TokenId>& ids) const {
  if (take_whole(vocabulary, options_, word, ids)) return;
  // The word's characters are staged at the end of `ids`.
  const size_t start = ids.size();
  for (size_t at = 0; at < word.size();) {
    const std::string_view character = word.substr(at, utf8::next(word, at) - at);
    const bool marked = !options_.word_end.empty() && at + character.size() == word.size();
    const auto id = marked ? vocabulary.find_ordinary(std::string(character) + options_.word_end)
                           : vocabulary.find_ordinary(character);
    if (id) {
      ids.push_back(*id);
    } else {
      fall_back(vocabulary, options_, character, at == 0, ids);
    }
    at += character.size();
  }
  std::vector<Symbol> symbols;
  symbols.reserve(ids.size() - start);
  for (size_t i = start; i < ids.size(); ++i) symbols.push_back({ids[i], 0, 1});
  merge_all(symbols, [&](const Symbol& left, const Symbol& right) -> std::optional<Joined> {
    const Merge& merge = slots_[slot_of(left.id, right.id)];
    if (merge.left < 0 || vocabulary.is_control(merge.result)) return std::nullopt;
    return Joined{static_cast<double>(merge.rank), merge.result};
  });
  ids.resize(start);
  for (const Symbol& symbol : symbols) ids.push_back(symbol.id);
}

ScoredBpe::ScoredBpe(std::vector<double> scores, BpeOptions options)
    : scores_(std::move(scores)), options_(std::move(options)) {}

void ScoredBpe::encode(const Vocabulary& vocabulary, std::string_view word,
                       std::vector<TokenId>& ids) const {
  if (take_whole(vocabulary, options_, word, ids)) return;
  std::vector<Symbol> symbols;
  for (uint32_t at = 0; at < word.size();) {
    const auto size = static_cast<uint32_t>(utf8::next(word, at) - at);
    symbols.push_back(
        {vocabulary.find_ordinary(word.substr(at, size)).value_or(kNoToken), at, size});
    at += size;
  }
  merge_all(symbols, [&](const Symbol& left, const Symbol& right) -> std::optional<Joined> {
    const auto id = vocabulary.find_ordinary(word.substr(left.begin, left.size + right.size));
    if (!id) return std::nullopt;
    return Joined{-scores_[*id], *id};
  });
  for (const Symbol& symbol : symbols) {
    if (symbol.id != kNoToken) {
      ids.push_back(symbol.id);
    } else {
      fall_back(vocabulary, options_, word.substr(symbol.begin, symbol.size), symbol.begin == 0,
                ids);
    }
  }
}

std::unique_ptr<const WordModel> make_tiktoken_bpe(size_t size) {
  std::vector<double> scores(size);
  for (size_t id = 0; id < size; ++id) scores[id] = -static_cast<double>(id);
  BpeOptions options;
  options.ignore_merges = true;
  return std::make_unique<ScoredBpe>(std::move(scores), options);
}

}  // namespace tandem
