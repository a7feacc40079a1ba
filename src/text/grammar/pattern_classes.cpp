#include "text/grammar/pattern_classes.h"

#include <utf8proc.h>

#include <map>

namespace tandem::grammar {
namespace {

struct CasePair {
  char32_t letter;
  char32_t other;
  bool is_mutual;  // Not all are: the Kelvin sign's lower case is k, but k's upper case is K.
};

std::vector<CasePair> list_case_pairs() {
  constexpr int32_t kPastLastCased = 0x1F000;
  std::vector<CasePair> pairs;
  for (int32_t letter = 0; letter < kPastLastCased; ++letter) {
    for (const int32_t other : {utf8proc_tolower(letter), utf8proc_toupper(letter)}) {
      if (other == letter) continue;
      const bool is_mutual = utf8proc_tolower(other) == letter || utf8proc_toupper(other) == letter;
      pairs.push_back({static_cast<char32_t>(letter), static_cast<char32_t>(other), is_mutual});
    }
  }
  return pairs;
}

CharSet with_other_cases(const CharSet& set, bool only_mutual) {
  static const std::vector<CasePair> pairs = list_case_pairs();
  std::vector<CharSet::Range> ranges = set.ranges();
  for (const auto& [letter, other, is_mutual] : pairs) {
    if (only_mutual && !is_mutual) continue;
    if (set.contains(letter)) ranges.push_back({other, other});
    if (set.contains(other)) ranges.push_back({letter, letter});
  }
  return CharSet(std::move(ranges));
}

}  // namespace

CharClass CharClass::in_any_case() const {
  // It takes two rounds to get from s through S to the long s.
  return {with_other_cases(certain, true),
          with_other_cases(with_other_cases(possible, false), false)};
}

std::optional<CharClass> CharClass::of_posix_name(std::string_view name) {
  // Each text lists the first and the last character of its ranges.
  static const std::map<std::string_view, std::u32string_view> classes{
      {"alnum", U"09AZaz"}, {"alpha", U"AZaz"}, {"blank", U"\t\t  "},  {"digit", U"09"},
      {"graph", U"!~"},     {"lower", U"az"},   {"print", U" ~"},      {"punct", U"!/:@[`{~"},
      {"space", U"\t\r  "}, {"upper", U"AZ"},   {"word", U"09AZ__az"}, {"xdigit", U"09AFaf"}};
  const auto found = classes.find(name);
  if (found == classes.end()) return std::nullopt;
  CharSet set;
  for (size_t at = 0; at < found->second.size(); at += 2) {
    set = set | CharSet(found->second[at], found->second[at + 1]);
  }
  return exactly(set);
}

std::optional<CharClass> CharClass::of_escape(char32_t letter) {
  if (letter == 'D' || letter == 'S' || letter == 'W') return ~*of_escape(letter - 'A' + 'a');
  const CharSet digits('0', '9');
  if (letter == 'd') return CharClass{digits, *CharSet::category("Nd")};
  if (letter == 's') {
    const CharSet spaces = CharSet::of(U" \t\n\v\f\r");
    const CharSet rare = CharSet::of(U"\x1C\x1D\x1E\x1F\x85\uFEFF") | *CharSet::category("Z");
    return CharClass{spaces, spaces | rare};
  }
  if (letter != 'w') return std::nullopt;
  const CharSet word = digits | CharSet('a', 'z') | CharSet('A', 'Z') | CharSet::of(U"_");
  return CharClass{word, word | CharSet(0x80, CharSet::kLast)};
}

CharClass CharClass::dot() {
  return ~CharClass{CharSet::of(U"\n"), CharSet::of(U"\n\r\u2028\u2029")};
}

}  // namespace tandem::grammar
