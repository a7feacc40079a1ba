#include "text/grammar/pattern.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "text/grammar/pattern_classes.h"
#include "text/utf8.h"

namespace tandem::grammar {
namespace {

constexpr int kMostGroupDepth = 32;

// Whatever has no assertion in it is a plain term already.
struct Syntax {
  enum Kind : uint8_t { plain, start, end, ahead, not_ahead, sequence, choice };

  Kind kind = plain;
  Term term = Terms::kEmptyText;
  std::vector<Syntax> parts;

  static Syntax of(Term term) { return {plain, term, {}}; }
};

class Parser {
 public:
  Parser(std::string_view pattern, Terms& terms) : rest_(pattern), terms_(terms) {}

  Syntax all() {
    Syntax syntax = choice();
    if (!rest_.empty()) fail<RequestError>("it has a ')' that closes nothing. Escape it.");
    return syntax;
  }

 private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t next() {
    if (rest_.empty()) fail<RequestError>("it ends too early. Close its brackets.");
    const char32_t character = utf8::decode(rest_, 0);
    rest_.remove_prefix(utf8::next(rest_, 0));
    return character;
  }

  std::string_view take_until(char end) {
    const std::string_view text = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(text.size());
    next();
    return text;
  }

  Syntax join(Syntax::Kind kind, std::vector<Syntax> parts) {
    std::vector<Term> plain;
    for (const Syntax& part : parts) {
      if (part.kind != Syntax::plain) return {kind, Terms::kNoText, std::move(parts)};
      plain.push_back(part.term);
    }
    if (kind == Syntax::choice) return Syntax::of(terms_.either(plain));
    Term term = Terms::kEmptyText;
    for (; !plain.empty(); plain.pop_back()) term = terms_.then(plain.back(), term);
    return Syntax::of(term);
  }

  Syntax choice() {
    std::vector<Syntax> choices;
    do {
      std::vector<Syntax> parts;
      while (!rest_.empty() && rest_.front() != '|' && rest_.front() != ')') {
        parts.push_back(repeated(atom()));
      }
      choices.push_back(join(Syntax::sequence, std::move(parts)));
    } while (take("|"));
    return join(Syntax::choice, std::move(choices));
  }

  // A brace that starts no count is itself.
  std::optional<std::pair<int, int>> counts() {
    if (take("*")) return std::pair{0, Terms::kUnbounded};
    if (take("+")) return std::pair{1, Terms::kUnbounded};
    if (take("?")) return std::pair{0, 1};
    const size_t end = rest_.find_first_not_of("0123456789,", 1);
    if (!rest_.starts_with('{') || end == 1 || end >= rest_.size() || rest_[end] != '}') return {};
    const std::string_view inside = take_until('}').substr(1);
    const size_t comma = inside.find(',');
    const int fewest = number(inside.substr(0, comma), 10, 0);
    const int most = comma == std::string_view::npos
                         ? fewest
                         : number(inside.substr(comma + 1), 10, Terms::kUnbounded);
    return std::pair{fewest, most};
  }

  static int number(std::string_view digits, int base, int if_empty) {
    int value = if_empty;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
    if ((!digits.empty() && error != std::errc()) || end != digits.end() || value < 0) {
      fail<RequestError>("it has '{}' where a number belongs. Correct it.", printable(digits));
    }
    return value;
  }

  Syntax repeated(Syntax part) {
    const auto range = counts();
    if (!range) return part;
    take("?");  // Laziness changes where a match ends, and not whether there is one.
    if (part.kind == Syntax::plain) {
      return Syntax::of(terms_.repeat(part.term, range->first, range->second));
    }
    if (*range != std::pair{0, 1}) {
      fail<RequestError>("it repeats an anchor or a lookahead. Move that out of the repetition.");
    }
    return {Syntax::choice, Terms::kNoText, {std::move(part), Syntax()}};
  }

  Syntax atom() {
    if (take("^") || take("\\A")) return {Syntax::start, Terms::kNoText, {}};
    if (take("$") || take("\\Z") || take("\\z")) return {Syntax::end, Terms::kNoText, {}};
    if (take("(")) return group();
    if (counts()) fail<RequestError>("it has a quantifier with nothing to repeat. Escape it.");
    const CharClass set = take(".") ? CharClass::dot() : take("[") ? bracket() : member(false);
    // What a negative lookahead rules out has to cover every dialect.
    return Syntax::of(terms_.character(negated_ ? set.possible : set.certain));
  }

  Syntax group() {
    if (++depth_ > kMostGroupDepth) {
      fail<RequestError>("its groups are more than {} deep. Simplify it.", kMostGroupDepth);
    }
    const auto kind = take("?=") ? Syntax::ahead : take("?!") ? Syntax::not_ahead : Syntax::plain;
    if (take("?<=") || take("?<!")) fail<RequestError>("it has a lookbehind. Leave that out.");
    if (take("?<") || take("?P<")) take_until('>');
    if (!take("?:") && take("?")) fail<RequestError>("it has flags in '(?'. Leave them out.");
    const bool was_negated = std::exchange(negated_, negated_ != (kind == Syntax::not_ahead));
    Syntax inside = choice();
    next();
    negated_ = was_negated;
    --depth_;
    if (kind == Syntax::plain) return inside;
    return {kind, Terms::kNoText, {std::move(inside)}};
  }

  CharClass bracket() {
    const bool negated = take("^");
    CharClass all;
    const auto only = [](const CharClass& set) -> std::optional<char32_t> {
      const auto& ranges = set.possible.ranges();
      if (ranges.size() != 1 || ranges[0].first != ranges[0].last) return std::nullopt;
      return ranges[0].first;
    };
    while (!take("]")) {
      const CharClass first = member(true);
      all = all | first;
      if (!only(first) || rest_.starts_with("-]") || !take("-")) continue;
      const std::optional<char32_t> last = only(member(true));
      if (last < only(first)) fail<RequestError>("it has a range that runs backwards. Correct it.");
      all = all | CharClass::exactly({*only(first), *last});
    }
    return negated ? ~all : all;
  }

  CharClass member(bool in_bracket) {
    char32_t character = next();
    if (character == '\\') {
      const char32_t letter = next();
      if (const auto set = CharClass::of_escape(letter)) return *set;
      if (letter == 'p' || letter == 'P') return letter == 'p' ? category() : ~category();
      character = letter == 'b' && in_bracket ? '\b' : escaped(letter);
    }
    return CharClass::exactly({character, character});
  }

  CharClass category() {
    const std::string_view name = take("{") ? take_until('}') : "";
    if (const auto set = CharSet::category(name)) return CharClass::exactly(*set);
    fail<RequestError>(R"(it has \p{{{}}}. Use a general category, such as \p{{Lu}}.)",
                       printable(name));
  }

  char32_t hexadecimal(size_t count) {
    const std::string_view digits = rest_.substr(0, count);
    for (size_t taken = 0; taken < count; ++taken) next();
    return number(digits, 16, 0);
  }

  char32_t escaped(char32_t letter) {
    constexpr std::u32string_view kLetters = U"ntrfv0";
    constexpr char32_t kMeanings[]{'\n', '\t', '\r', '\f', '\v', '\0'};
    if (const size_t at = kLetters.find(letter); at < kLetters.size()) return kMeanings[at];
    if (letter == 'x') return hexadecimal(2);
    if (letter == 'u') {
      const char32_t unit = take("{") ? number(take_until('}'), 16, 0) : hexadecimal(4);
      if (unit >> 10 != 0xD800 >> 10 || !take("\\u")) return std::min(unit, CharSet::kLast);
      return 0x10000 + ((unit & 0x3FF) << 10) + (hexadecimal(4) & 0x3FF);
    }
    if (letter < 0x80 && std::isalnum(static_cast<int>(letter)) != 0) {
      fail<RequestError>(R"(it has \{}, and no boundary or back-reference can be enforced. )"
                         "Leave that out.",
                         static_cast<char>(letter));
    }
    return letter;
  }

  std::string_view rest_;
  Terms& terms_;
  int depth_ = 0;
  bool negated_ = false;
};

// All that may remain of a text, from its start or from anywhere later.
struct Rest {
  Term at_start;
  Term later;
};

// Assertions constrain all that follows them, so terms are built from the end.
Rest put_before(const Syntax& syntax, Rest rest, Terms& terms) {
  const auto limited = [&](Rest limit) {
    return Rest{terms.both({rest.at_start, limit.at_start}), terms.both({rest.later, limit.later})};
  };
  if (syntax.kind == Syntax::start) return {rest.at_start, Terms::kNoText};
  if (syntax.kind == Syntax::end) return limited({Terms::kEmptyText, Terms::kEmptyText});
  if (syntax.kind == Syntax::plain) {
    const Term later = terms.then(syntax.term, rest.later);
    const bool stays = terms.has_empty_text(syntax.term) && rest.at_start != rest.later;
    return {stays ? terms.either({later, rest.at_start}) : later, later};
  }
  if (syntax.kind == Syntax::sequence) {
    for (size_t index = syntax.parts.size(); index-- > 0;) {
      rest = put_before(syntax.parts[index], rest, terms);
    }
    return rest;
  }
  if (syntax.kind == Syntax::choice) {
    Rest all{Terms::kNoText, Terms::kNoText};
    for (const Syntax& part : syntax.parts) {
      const Rest one = put_before(part, rest, terms);
      all = {terms.either({all.at_start, one.at_start}), terms.either({all.later, one.later})};
    }
    return all;
  }
  const Rest seen = put_before(syntax.parts.front(), {Terms::kAnyText, Terms::kAnyText}, terms);
  if (syntax.kind == Syntax::ahead) return limited(seen);
  return limited({terms.other_than(seen.at_start), terms.other_than(seen.later)});
}

}  // namespace

Term read_pattern(std::string_view pattern, Match match, Terms& terms) {
  if (pattern.size() > kMostPatternBytes) {
    fail<RequestError>("it is longer than {} bytes. Shorten it.", kMostPatternBytes);
  }
  const Term after = match == Match::anywhere ? Terms::kAnyText : Terms::kEmptyText;
  const Rest text = put_before(Parser(pattern, terms).all(), {after, after}, terms);
  if (match == Match::whole_text) return text.at_start;
  const Term skipped = terms.repeat(Terms::kAnyCharacter, 1, Terms::kUnbounded);
  return terms.either({text.at_start, terms.then(skipped, text.later)});
}

}  // namespace tandem::grammar
