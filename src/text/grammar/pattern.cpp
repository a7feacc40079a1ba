#include "text/grammar/pattern.h"

#include <algorithm>
#include <utility>

#include "text/grammar/pattern_syntax.h"

namespace tandem::grammar {
namespace {

// Turns a pattern's assertions into intersections. An assertion constrains everything after it, so
// terms are built from the end backwards. What may follow also depends on the context, which is the
// class of the previous character, as far as the pattern's lookbehinds tell characters apart.
class AssertionSolver {
 public:
  AssertionSolver(const Syntax& syntax, Terms& terms) : syntax_(syntax), terms_(terms) {
    split_contexts(syntax, false);
  }

  Term solve(Match match) {
    if (match == Match::whole_text) return put_before(syntax_, same(Terms::kEmptyText))[kStart];
    return put_term(Terms::kAnyText, put_before(syntax_, same(Terms::kAnyText)))[kStart];
  }

 private:
  using Rest = std::vector<Term>;  // For each context, all that may remain of the text.

  static constexpr size_t kStart = 0;  // The context with no character before it.
  static constexpr size_t kMostContexts = 16;
  static constexpr int kMostRepeats = 256;

  [[nodiscard]] Rest same(Term term) const { return Rest(contexts_.size(), term); }

  void split_contexts(const Syntax& syntax, bool is_behind) {
    const auto set = is_behind ? terms_.as_character(syntax.term) : std::nullopt;
    const bool is_simple = syntax.kind == Syntax::plain
                               ? set.has_value()
                               : syntax.kind == Syntax::start || syntax.kind == Syntax::choice;
    if ((is_behind && !is_simple) || contexts_.size() > kMostContexts) {
      fail<RequestError>("it has a lookbehind that is too complex. Look behind for one character.");
    }
    for (size_t index = contexts_.size(); set && index-- > 1;) {
      CharSet inside = contexts_[index] & *set;
      if (inside.empty() || inside == contexts_[index]) continue;
      contexts_[index] = contexts_[index] & ~*set;
      contexts_.push_back(std::move(inside));
    }
    for (const Syntax& part : syntax.parts) {
      split_contexts(
          part, is_behind || syntax.kind == Syntax::behind || syntax.kind == Syntax::not_behind);
    }
  }

  [[nodiscard]] bool matches_behind(const Syntax& syntax, size_t context) const {
    if (syntax.kind == Syntax::start) return context == kStart;
    if (syntax.kind == Syntax::plain) {
      const CharSet set = *terms_.as_character(syntax.term);
      terms_.spend(4 + set.ranges().size() + contexts_[context].ranges().size());
      return !(set & contexts_[context]).empty();
    }
    return std::ranges::any_of(syntax.parts,
                               [&](const Syntax& part) { return matches_behind(part, context); });
  }

  [[nodiscard]] bool may_be_empty(const Syntax& syntax) const {
    const auto is_empty = [&](const Syntax& part) { return may_be_empty(part); };
    if (syntax.kind == Syntax::plain) return terms_.has_empty_text(syntax.term);
    if (syntax.kind == Syntax::sequence) return std::ranges::all_of(syntax.parts, is_empty);
    if (syntax.kind == Syntax::choice) return std::ranges::any_of(syntax.parts, is_empty);
    return syntax.kind != Syntax::repetition || syntax.repeats.fewest == 0 ||
           is_empty(syntax.parts.front());
  }

  Rest united(Rest rest, const Rest& other) {
    for (size_t at = 0; at < rest.size(); ++at) rest[at] = terms_.either({rest[at], other[at]});
    return rest;
  }

  Rest put_term(Term term, Rest rest) {
    if (std::ranges::count(rest, rest.front()) == std::ssize(rest)) {
      return same(terms_.then(term, rest.front()));
    }
    // A text's last character sets the context, and the empty text leaves it unchanged.
    std::vector<Term> ways;
    for (size_t context = 1; context < rest.size(); ++context) {
      const Term ending = terms_.then(Terms::kAnyText, terms_.character(contexts_[context]));
      const bool is_implied = rest.size() == 2 && !terms_.has_empty_text(term);
      ways.push_back(terms_.then(is_implied ? term : terms_.both({term, ending}), rest[context]));
    }
    Rest longer = same(terms_.either(ways));
    return terms_.has_empty_text(term) ? united(std::move(longer), rest) : longer;
  }

  Rest put_repetition(const Syntax& part, Range repeats, const Rest& after) {
    const bool is_endless = repeats.most == kUnbounded;
    if ((is_endless ? repeats.fewest : repeats.most) > kMostRepeats ||
        (is_endless && may_be_empty(part))) {
      fail<RequestError>("it repeats an assertion too often. Move that out of the repetition.");
    }
    Rest rest = after;
    if (is_endless) {
      for (Term& term : rest) term = terms_.declare(terms_.has_empty_text(term));
      const Rest definition = united(put_before(part, rest), after);
      for (size_t at = 0; at < rest.size(); ++at) terms_.define(rest[at], definition[at]);
    }
    for (int count = repeats.fewest; count < repeats.most && !is_endless; ++count) {
      rest = united(put_before(part, rest), after);
    }
    for (int count = 0; count < repeats.fewest; ++count) rest = put_before(part, rest);
    return rest;
  }

  Rest put_before(const Syntax& syntax, Rest rest) {
    terms_.spend(4 * rest.size());
    if (syntax.kind == Syntax::plain) return put_term(syntax.term, std::move(rest));
    if (syntax.kind == Syntax::repetition) {
      return put_repetition(syntax.parts.front(), syntax.repeats, rest);
    }
    if (syntax.kind == Syntax::sequence) {
      for (size_t index = syntax.parts.size(); index-- > 0;) {
        rest = put_before(syntax.parts[index], std::move(rest));
      }
      return rest;
    }
    if (syntax.kind == Syntax::choice) {
      Rest all = same(Terms::kNoText);
      for (const Syntax& part : syntax.parts) all = united(std::move(all), put_before(part, rest));
      return all;
    }
    const Rest allowed = asserted(syntax);
    for (size_t at = 0; at < rest.size(); ++at) rest[at] = terms_.both({rest[at], allowed[at]});
    return rest;
  }

  // Returns what may follow a position where the assertion holds.
  Rest asserted(const Syntax& syntax) {
    if (syntax.kind == Syntax::end) return same(Terms::kEmptyText);
    Rest rest = same(Terms::kAnyText);
    if (syntax.kind == Syntax::ahead || syntax.kind == Syntax::not_ahead) {
      rest = put_before(syntax.parts.front(), rest);
    } else {
      const Syntax& before = syntax.kind == Syntax::start ? syntax : syntax.parts.front();
      for (size_t context = 0; context < rest.size(); ++context) {
        if (!matches_behind(before, context)) rest[context] = Terms::kNoText;
      }
    }
    if (syntax.kind == Syntax::not_ahead || syntax.kind == Syntax::not_behind) {
      for (Term& term : rest) term = terms_.other_than(term);
    }
    return rest;
  }

  const Syntax& syntax_;
  Terms& terms_;
  std::vector<CharSet> contexts_{CharSet(), CharSet::all()};
};

}  // namespace

Term read_pattern(std::string_view pattern, Match match, Terms& terms, Dialects dialects) {
  if (pattern.size() > kMostPatternBytes) {
    fail<RequestError>("it is longer than {} bytes. Shorten it.", kMostPatternBytes);
  }
  const Syntax syntax = parse_pattern(pattern, match, terms, dialects);
  return AssertionSolver(syntax, terms).solve(match);
}

}  // namespace tandem::grammar
