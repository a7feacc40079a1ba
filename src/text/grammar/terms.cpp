#include "text/grammar/terms.h"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "base/utf8.h"

namespace tandem::grammar {
namespace {

constexpr size_t kStepsPerTerm = 12;  // This keeps the terms below 100 MB.

uint64_t derivative_key(Term term, char32_t next) {
  return static_cast<uint64_t>(term) << 32 | next;
}

}  // namespace

Terms::Terms(Budget& budget) : budget_(budget) {
  make({nothing}, false);
  make({empty}, true);
  character(CharSet::all());
  repeat(kAnyCharacter, 0, kUnbounded);
}

Term Terms::make(const std::vector<int32_t>& node, bool nullable) {
  const Term term = nodes_.add(node);
  if (term == std::ssize(nullable_)) {
    nullable_.push_back(nullable);
    spend(kStepsPerTerm);
  }
  return term;
}

Term Terms::character(const CharSet& set) {
  if (set.empty()) return kNoText;
  const auto [entry, is_new] = set_numbers_.try_emplace(set, sets_.size());
  if (is_new) sets_.push_back(&entry->first);
  spend(set.ranges().size());
  return make({one_of, entry->second}, false);
}

Term Terms::literal(std::string_view text) {
  Term term = kEmptyText;
  spend(text.size());
  for (size_t at = text.size(); at > 0;) {
    const char32_t last = utf8::decode(text, at = utf8::previous(text, at));
    term = then(character({last, last}), term);
  }
  return term;
}

Term Terms::then(Term first, Term second) {
  if (first == kNoText || second == kEmptyText) return first;
  if (second == kNoText || first == kEmptyText) return second;
  return make({sequence, first, second}, nullable_[first] && nullable_[second]);
}

std::optional<Terms::OptionalRun> Terms::as_optional_run(Term term) const {
  const std::vector<int32_t>& node = nodes_[term];
  const bool has_rest = node.front() == sequence;
  const std::vector<int32_t>& head = has_rest ? nodes_[node[1]] : node;
  if (head.front() != loop || head[2] != 0 || head[3] == 1 || head[3] == kUnbounded)
    return std::nullopt;
  return OptionalRun{head[1], has_rest ? node[2] : kEmptyText, head[3]};
}

// Among runs that differ only in their counts, the longest contains the others. Without this,
// `.*a.{0,20}` would have a state for each set of counts.
void Terms::drop_shorter_runs(std::vector<Term>& alternatives) {
  std::map<std::pair<Term, Term>, int> longest;
  for (const Term term : alternatives) {
    if (const auto run = as_optional_run(term)) {
      int& most = longest[{run->body, run->rest}];
      most = std::max(most, run->most);
    }
  }
  if (longest.empty()) return;
  spend(2 * longest.size());
  std::erase_if(alternatives, [&](Term term) {
    const auto run = as_optional_run(term);
    return run && run->most < longest[{run->body, run->rest}];
  });
}

Term Terms::then_exposing_runs(Term first, Term second) {
  const std::vector<int32_t>& node = nodes_[first];
  const auto parts =
      node.front() == union_of ? std::span(node).subspan(1) : std::span<const Term>(&first, 1);
  spend(parts.size() / 4);
  std::vector<Term> ways;
  std::vector<Term> others;
  for (const Term part : parts) {
    if (const auto run = as_optional_run(part)) {
      ways.push_back(then(repeat(run->body, 0, run->most), then(run->rest, second)));
    } else {
      others.push_back(part);
    }
  }
  if (ways.empty()) return then(first, second);
  ways.push_back(then(either(others), second));
  return either(ways);
}

Term Terms::combine(Kind kind, const std::vector<Term>& terms) {
  const Term neutral = kind == union_of ? kNoText : kAnyText;
  const Term absorbing = kind == union_of ? kAnyText : kNoText;
  std::vector<Term> parts;
  for (const Term term : terms) {
    if (term == absorbing) return absorbing;
    const std::vector<int32_t>& node = nodes_[term];
    if (node.front() == kind) {
      parts.insert(parts.end(), node.begin() + 1, node.end());
    } else if (term != neutral) {
      parts.push_back(term);
    }
  }
  spend(parts.size());
  std::ranges::sort(parts);
  parts.erase(std::ranges::unique(parts).begin(), parts.end());
  if (kind == union_of && parts.size() > 1) drop_shorter_runs(parts);
  if (parts.size() < 2) return parts.empty() ? neutral : parts.front();
  const auto nullables = std::ranges::count_if(parts, [&](Term part) { return nullable_[part]; });
  const bool nullable = kind == union_of ? nullables > 0 : nullables == std::ssize(parts);
  if (kind == intersection && parts.front() == kEmptyText) return nullable ? kEmptyText : kNoText;
  parts.insert(parts.begin(), kind);
  return make(parts, nullable);
}

Term Terms::other_than(Term term) {
  if (term == kNoText || term == kAnyText) return term == kNoText ? kAnyText : kNoText;
  if (nodes_[term].front() == complement) return nodes_[term][1];
  return make({complement, term}, !nullable_[term]);
}

Term Terms::repeat(Term term, int fewest, int most) {
  if (fewest > most) return kNoText;
  if (most == 0 || term == kEmptyText) return kEmptyText;
  if (term == kNoText) return fewest == 0 ? kEmptyText : kNoText;
  if (nullable_[term]) fewest = 0;
  if (fewest == 1 && most == 1) return term;
  return make({loop, term, fewest, most}, fewest == 0);
}

Term Terms::until(Term end) {
  const Term ending = then(kAnyText, end);
  return both({ending, other_than(then(ending, starting_with(kAnyCharacter)))});
}

Term Terms::declare(bool has_empty_text) {
  definitions_.push_back(kNoText);
  return make({recursive, static_cast<int32_t>(definitions_.size() - 1)}, has_empty_text);
}

std::optional<CharSet> Terms::as_character(Term term) const {
  const std::vector<int32_t>& node = nodes_[term];
  if (node.front() == one_of) return *sets_[node[1]];
  if (node.front() != union_of && node.front() != nothing) return std::nullopt;
  CharSet all;
  for (const Term part : std::span(node).subspan(1)) {
    const std::optional<CharSet> set = as_character(part);
    if (!set) return std::nullopt;
    all = all | *set;
    budget_.spend(all.ranges().size());
  }
  return all;
}

std::optional<std::pair<Term, Range>> Terms::as_run(Term term) const {
  const std::vector<int32_t>& node = nodes_[term];
  if (node.front() != loop || !as_character(node[1])) return std::nullopt;
  return std::pair{node[1], Range{node[2], node[3]}};
}

std::span<const Term> Terms::first_parts(Term term) const {
  const std::vector<int32_t>& node = nodes_[term];
  if (node.front() == one_of) return {};
  if (node.front() == recursive) return {&definitions_[node[1]], 1};
  const bool is_one = node.front() == loop || (node.front() == sequence && !nullable_[node[1]]);
  return std::span(node).subspan(1, is_one ? 1 : std::dynamic_extent);
}

std::optional<Term> Terms::known_derivative(Term term, char32_t next) {
  spend(1);
  const std::vector<int32_t>& node = nodes_[term];
  if (term == kAnyText) return kAnyText;
  if (node.front() == nothing || node.front() == empty) return kNoText;
  if (node.front() == one_of) return sets_[node[1]]->contains(next) ? kEmptyText : kNoText;
  const auto known = derivatives_.find(derivative_key(term, next));
  return known != derivatives_.end() ? std::optional(known->second) : std::nullopt;
}

// Nested counts make a term far deeper than its pattern is long, so this uses an explicit stack.
Term Terms::derive(Term term, char32_t next) {
  if (const auto known = known_derivative(term, next)) return *known;
  std::vector<Term> done;
  // Each entry has the index in `done` where the derivatives of its parts start.
  for (std::vector<std::pair<Term, size_t>> open{{term, 0}}; !open.empty();) {
    const auto [current, start] = open.back();
    const std::span<const Term> parts = first_parts(current);
    if (const size_t index = done.size() - start; index < parts.size()) {
      if (const auto known = known_derivative(parts[index], next)) {
        done.push_back(*known);
      } else {
        open.emplace_back(parts[index], done.size());
      }
      continue;
    }
    spend(2);
    const Term derivative = derive_from(current, std::span(done).subspan(start));
    derivatives_[derivative_key(current, next)] = derivative;
    done.resize(start);
    done.push_back(derivative);
    open.pop_back();
  }
  return done.front();
}

Term Terms::derive_from(Term term, std::span<const Term> derived) {
  const std::vector<int32_t>& node = nodes_[term];
  if (node.front() == recursive) return derived[0];
  if (node.front() == complement) return other_than(derived[0]);
  if (node.front() == sequence) {
    const Term within = then_exposing_runs(derived[0], node[2]);
    return nullable_[node[1]] ? either({within, derived[1]}) : within;
  }
  if (node.front() == loop) {
    if (derived[0] == kNoText) return kNoText;
    const int most = node[3] == kUnbounded ? kUnbounded : node[3] - 1;
    return then_exposing_runs(derived[0], repeat(node[1], std::max(node[2] - 1, 0), most));
  }
  return combine(static_cast<Kind>(node.front()), {derived.begin(), derived.end()});
}

const std::vector<CharSet>& Terms::classes_of(Term term) {
  std::vector<int32_t> first_sets;
  std::unordered_set<Term> seen;
  for (std::vector<Term> open{term}; !open.empty(); spend(1)) {
    const Term current = open.back();
    open.pop_back();
    if (!seen.insert(current).second) continue;
    const std::vector<int32_t>& node = nodes_[current];
    if (node.front() == one_of) first_sets.push_back(node[1]);
    const std::span<const Term> parts = first_parts(current);
    open.insert(open.end(), parts.begin(), parts.end());
  }
  std::ranges::sort(first_sets);
  if (const auto known = classes_.find(first_sets); known != classes_.end()) return known->second;
  std::vector<CharSet> classes{CharSet::all()};
  for (const int32_t number : first_sets) {
    const CharSet& set = *sets_[number];
    for (size_t index = classes.size(); index-- > 0;) {
      spend(4 + classes[index].ranges().size() + set.ranges().size());
      CharSet inside = classes[index] & set;
      if (inside.empty() || inside == classes[index]) continue;
      classes[index] = classes[index] & ~set;
      classes.push_back(std::move(inside));
    }
  }
  return classes_[first_sets] = std::move(classes);
}

bool Terms::has(Term term, std::string_view text) {
  for (size_t at = 0; at < text.size(); at = utf8::next(text, at)) {
    term = derive(term, utf8::decode(text, at));
  }
  return nullable_[term];
}

Automaton Terms::automaton(Term term) {
  Automaton automaton;
  std::vector<Term> terms{term};
  std::unordered_map<Term, int> numbers{{term, 0}};
  std::map<std::vector<const CharSet*>, int> unions;
  for (size_t index = 0; index < terms.size(); ++index) {
    if (index == kMostStates) throw TooLarge();
    std::map<Term, std::vector<const CharSet*>> ways;
    for (const CharSet& set : classes_of(terms[index])) {
      ways[derive(terms[index], set.ranges().front().first)].push_back(&set);
    }
    ways.erase(kNoText);
    automaton.states.push_back({nullable_[terms[index]], {}});
    for (const auto& [next, classes] : ways) {
      const auto [state, is_new] = numbers.try_emplace(next, terms.size());
      if (is_new) terms.push_back(next);
      const auto [set, is_new_set] = unions.try_emplace(classes, automaton.sets.size());
      if (is_new_set) {
        CharSet& all = automaton.sets.emplace_back();
        for (const CharSet* one : classes) all = all | *one;
        spend(all.ranges().size());
      }
      automaton.states.back().edges.push_back({set->second, state->second});
    }
  }
  return automaton;
}

}  // namespace tandem::grammar
