#include "text/grammar/matcher.h"

#include <algorithm>
#include <array>
#include <bit>

namespace tandem::grammar {
namespace {

constexpr size_t kMostTableBytes = size_t{4} << 20;
constexpr size_t kMostBytesPerMask = size_t{8} << 20;  // This also bounds a mask's time.
constexpr size_t kMostMasks = 32;
constexpr size_t kMostForcedBytes = 128;
constexpr size_t kWordBits = 64;

}  // namespace

Matcher::Matcher(std::shared_ptr<const Constraint> constraint, std::vector<TokenId> end_tokens)
    : constraint_(std::move(constraint)),
      end_tokens_(std::move(end_tokens)),
      recognizer_(constraint_->output.grammar) {
  place_ = within_budget(
      {Cursor(recognizer_.start(Grammar::kRoot, constraint_->spec.drops_first_space))});
}

std::string_view Matcher::text(TokenId id) const {
  const auto& markers = constraint_->markers;
  const auto marker = std::ranges::find(markers, id, &TokenTrie::Special::id);
  return marker != markers.end() ? marker->text : constraint_->trie->text(id);
}

std::optional<TokenId> Matcher::longest_token(std::string_view bytes) const {
  for (const auto& [id, marker] : constraint_->markers) {
    if (bytes.starts_with(marker)) return id;
  }
  return constraint_->trie->longest_prefix(bytes);
}

// Returns the next token of the text that cuts reasoning off. The token is forced, because a model
// that is interrupted would tokenize that text oddly.
std::optional<TokenId> Matcher::cutoff_token(const Place& place) const {
  if (place.cutoff_left == 0) return std::nullopt;
  const std::string_view whole = constraint_->output.cutoff_text;
  return longest_token(whole.substr(whole.size() - place.cutoff_left));
}

Matcher::Place Matcher::within_budget(Place place) {
  const auto& reasoning = constraint_->spec.reasoning;
  if (!recognizer_.traits(place.cursor.state).reasons || !reasoning->budget ||
      place.reasoning_tokens < *reasoning->budget) {
    return place;
  }
  const OutputGrammar& output = constraint_->output;
  return {Cursor(recognizer_.start(output.cutoff)), place.reasoning_tokens,
          output.cutoff_text.size()};
}

Matcher::Place Matcher::after(Place place, TokenId id) {
  const Recognizer::Traits traits = recognizer_.traits(place.cursor.state);
  if (std::ranges::count(end_tokens_, id) > 0) return traits.accepts ? place : Place();
  const std::string_view bytes = text(id);
  if (bytes.empty() || cutoff_token(place).value_or(id) != id) return {};
  place.cursor.advance(recognizer_, bytes);
  place.reasoning_tokens += traits.reasons ? 1 : 0;
  place.cutoff_left -= std::min(place.cutoff_left, bytes.size());
  return within_budget(std::move(place));
}

int Matcher::count_allowed(std::span<const TokenId> tokens) {
  Place place = place_;
  int count = 0;
  for (; count < std::ssize(tokens); ++count) {
    place = after(std::move(place), tokens[count]);
    if (place.cursor.is_dead()) break;
  }
  return count;
}

const std::vector<uint64_t>& Matcher::mask() {
  if (const auto known = masks_.find(place_.cursor.state); known != masks_.end())
    return known->second;
  if (masks_.size() == kMostMasks) masks_.clear();
  const TokenTrie& trie = *constraint_->trie;
  std::vector<uint64_t>& mask = masks_[place_.cursor.state];
  mask.resize(trie.size() / kWordBits + 1);
  std::vector<State> states(trie.longest() + 1, place_.cursor.state);
  const std::span<const TokenTrie::Step> steps = trie.steps();
  const size_t most_bytes = recognizer_.bytes() + kMostBytesPerMask;
  for (size_t at = 0, count = 0; at + 1 < steps.size(); ++count) {
    if (count % 16 == 0 && recognizer_.bytes() > most_bytes) {
      fail("too many of the schema's alternatives match at once. Use fewer, or tell them apart.");
    }
    const TokenTrie::Step& step = steps[at];
    const State next = recognizer_.after(states[step.depth], step.byte);
    if (next == Recognizer::kDead) {
      at = step.after;
      continue;
    }
    states[step.depth + 1] = next;
    for (const TokenId id : trie.tokens_at(at++))
      mask[id / kWordBits] |= uint64_t{1} << id % kWordBits;
  }
  return mask;
}

// A mask reflects only the grammar, so this removes the tokens that lead to a duplicate. Few tokens
// can: those with a comma, and those whose first byte keeps the current item equal to an earlier
// one.
void Matcher::drop_duplicates(std::vector<uint64_t>& allowed) {
  std::array<bool, 256> stays_alike{};
  for (size_t byte = 0; byte < stays_alike.size() && place_.cursor.duplicates.may_repeat();
       ++byte) {
    Cursor next = place_.cursor;
    next.advance(recognizer_, std::string(1, static_cast<char>(byte)));
    stays_alike[byte] = next.is_dead() || next.duplicates.may_repeat();
  }
  for (size_t word = 0; word < allowed.size(); ++word) {
    for (uint64_t bits = allowed[word]; bits != 0; bits &= bits - 1) {
      const int bit = std::countr_zero(bits);
      const auto id = static_cast<TokenId>(word * kWordBits + bit);
      const std::string_view bytes = constraint_->trie->text(id);
      const bool may_repeat =
          stays_alike[static_cast<uint8_t>(bytes.front())] || bytes.find(',') < bytes.size();
      if (may_repeat && !allows(id)) allowed[word] &= ~(uint64_t{1} << bit);
    }
  }
}

void Matcher::copy_allowed(std::span<const float> logits, std::span<float> out) {
  const auto copy = [&](size_t id) {
    if (id < logits.size()) out[id] = logits[id];
  };
  if (const auto only = cutoff_token(place_)) {
    copy(*only);
    return;
  }
  std::vector<uint64_t> allowed = mask();
  if (constraint_->output.grammar.has_unique) drop_duplicates(allowed);
  const auto decide = [&](TokenId id) {
    if (id / kWordBits < allowed.size())
      allowed[id / kWordBits] &= ~(uint64_t{1} << id % kWordBits);
    if (allows(id)) copy(id);
  };
  for (const TokenId id : end_tokens_) decide(id);
  for (const TokenTrie::Special& marker : constraint_->markers) decide(marker.id);
  for (size_t word = 0; word < allowed.size(); ++word) {
    for (uint64_t bits = allowed[word]; bits != 0; bits &= bits - 1) {
      copy(word * kWordBits + std::countr_zero(bits));
    }
  }
}

void Matcher::accept(TokenId id) {
  place_ = after(std::move(place_), id);
  if (recognizer_.bytes() < kMostTableBytes) return;
  place_.cursor.state = recognizer_.keep_only(place_.cursor.state);
  masks_.clear();
}

bool Matcher::finished() const {
  const Recognizer::Traits traits = recognizer_.traits(place_.cursor.state);
  return traits.accepts && traits.ways == 0;
}

std::vector<TokenId> Matcher::forced_tokens(int most) {
  std::string bytes;
  for (State state = place_.cursor.state; bytes.size() < kMostForcedBytes;) {
    const Recognizer::Traits traits = recognizer_.traits(state);
    if (traits.accepts || traits.ways != 1) break;
    bytes += static_cast<char>(traits.only_byte);
    state = recognizer_.after(state, traits.only_byte);
  }
  std::vector<TokenId> tokens;
  for (std::string_view rest = bytes; std::ssize(tokens) < most;) {
    const std::optional<TokenId> next = longest_token(rest);
    if (!next) break;
    tokens.push_back(*next);
    rest.remove_prefix(text(*next).size());
  }
  return tokens;
}

}  // namespace tandem::grammar
