#include "text/grammar/pattern_syntax.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/utf8.h"
#include "text/grammar/pattern_classes.h"

namespace tandem::grammar {
namespace {

constexpr int kMostGroupDepth = 32;
constexpr size_t kStepsToFoldCase = 1000;

// A longer repetition would take too many states, unless a counter bounds it.
constexpr int kMostOptionalRepeats = 4096;

class Parser {
 public:
  Parser(std::string_view pattern, Match match, Terms& terms, Dialects dialects)
      : rest_(pattern), match_(match), terms_(terms), negated_(dialects == Dialects::some) {}

  Syntax all() {
    Syntax syntax = choice();
    if (!rest_.empty()) fail<RequestError>("it has a ')' that closes nothing. Escape it.");
    return syntax;
  }

 private:
  struct Flags {
    bool any_case = false;
    bool multiline = false;
    bool dot_is_all = false;
    bool verbose = false;
  };

  // Parses a construct by parsing the pattern that defines it.
  Syntax expand(std::string_view definition) {
    const std::string_view rest = std::exchange(rest_, definition);
    const Flags flags = std::exchange(flags_, {});
    Syntax syntax = group();
    rest_ = rest;
    flags_ = flags;
    return syntax;
  }

  void skip_comments() {
    while (!rest_.empty()) {
      if (take("(?#")) {
        take_until(')');
      } else if (flags_.verbose && take("#")) {
        rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
      } else if (flags_.verbose && std::isspace(static_cast<uint8_t>(rest_.front())) != 0) {
        next();
      } else {
        return;
      }
    }
  }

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
      if (part.kind != Syntax::plain) return Syntax::of(kind, std::move(parts));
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
      for (skip_comments(); !rest_.empty() && rest_.front() != '|' && rest_.front() != ')';
           skip_comments()) {
        parts.push_back(repeated(atom()));
        if (depth_ == 0) fold_lookbehind(parts);
      }
      choices.push_back(join(Syntax::sequence, std::move(parts)));
    } while (take("|"));
    return join(Syntax::choice, std::move(choices));
  }

  // A lookbehind of several characters is intersected with all the text before it, if that text is
  // a plain term.
  void fold_lookbehind(std::vector<Syntax>& parts) {
    const Syntax& last = parts.back();
    if (last.kind != Syntax::behind && last.kind != Syntax::not_behind) return;
    const Syntax& inside = last.parts.front();
    if (inside.kind != Syntax::plain || terms_.as_character(inside.term)) return;
    const bool is_anchored = parts.front().kind == Syntax::start;
    Syntax before =
        join(Syntax::sequence, {parts.begin() + (is_anchored ? 1 : 0), parts.end() - 1});
    if (before.kind != Syntax::plain) return;
    if (!is_anchored && match_ == Match::anywhere)
      before.term = terms_.then(Terms::kAnyText, before.term);
    const Term ending = terms_.then(Terms::kAnyText, inside.term);
    const Term limit = last.kind == Syntax::behind ? ending : terms_.other_than(ending);
    parts = {Syntax::of(Syntax::start, {}), Syntax::of(terms_.both({before.term, limit}))};
  }

  // A brace that does not start a count is a literal character.
  std::optional<std::pair<int, int>> counts() {
    if (take("*")) return std::pair{0, kUnbounded};
    if (take("+")) return std::pair{1, kUnbounded};
    if (take("?")) return std::pair{0, 1};
    const size_t end = rest_.find_first_not_of("0123456789,", 1);
    if (!rest_.starts_with('{') || end == 1 || end >= rest_.size() || rest_[end] != '}') return {};
    const std::string_view inside = take_until('}').substr(1);
    const size_t comma = inside.find(',');
    const int fewest = number(inside.substr(0, comma), 10, 0);
    const int most =
        comma == std::string_view::npos ? fewest : number(inside.substr(comma + 1), 10, kUnbounded);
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
    skip_comments();
    const auto range = counts();
    if (!range) return part;
    if (take("+")) fail<RequestError>("it has a possessive quantifier. Use a plain one.");
    take("?");  // Laziness changes where a match ends, and not whether there is one.
    auto [fewest, most] = *range;
    const bool is_whole_run =
        depth_ == 0 && rest_ == "$" && after_start_ && terms_.as_character(part.term);
    if (most != kUnbounded && most - fewest > kMostOptionalRepeats && !is_whole_run) {
      most = negated_ ? kUnbounded : fewest + kMostOptionalRepeats;
    }
    if (part.kind == Syntax::plain) return Syntax::of(terms_.repeat(part.term, fewest, most));
    return {Syntax::repetition, Terms::kNoText, {fewest, most}, {std::move(part)}};
  }

  Syntax atom() {
    after_start_ = std::exchange(is_start_, rest_.starts_with('^'));
    if (flags_.multiline && take("^")) return expand(R"(\A|(?<=\n)))");
    if (flags_.multiline && take("$")) return expand(R"(?=\n|\Z))");
    // In Python, $ also matches before a last line break.
    if (negated_ && take("$")) return expand(R"(?=\n?\Z))");
    if (take("^") || take("\\A")) return Syntax::of(Syntax::start, {});
    if (take("$") || take("\\Z") || take("\\z")) return Syntax::of(Syntax::end, {});
    if (take("\\b")) return expand(R"((?<=\w)(?!\w)|(?<!\w)(?=\w)))");
    // Python finds no \B in the empty text.
    if (take("\\B")) {
      return expand(negated_ ? R"((?<=\w)(?=\w)|(?<!\w)(?!\w)))"
                             : R"((?<=\w)(?=\w)|(?<!\w)(?!\w)(?!\A\Z)))");
    }
    if (take("(")) return group();
    if (counts()) fail<RequestError>("it has a quantifier with nothing to repeat. Escape it.");
    const CharClass dot = flags_.dot_is_all ? CharClass::exactly(CharSet::all()) : CharClass::dot();
    const CharClass set = take(".") ? dot : take("[") ? bracket() : cased(member(false));
    // A negative assertion has to rule out what matches in any dialect.
    return Syntax::of(terms_.character(negated_ ? set.possible : set.certain));
  }

  CharClass cased(const CharClass& set) {
    if (!flags_.any_case) return set;
    terms_.spend(kStepsToFoldCase);
    return set.in_any_case();
  }

  // Reads to the end of the flags. Returns true if they apply to the rest of the outer group.
  bool read_flags() {
    for (bool is_on = true; !take(":");) {
      const char32_t letter = next();
      if (letter == ')') return true;
      if (letter == '-') is_on = false;
      if (letter == 'i') flags_.any_case = is_on;
      if (letter == 'm') flags_.multiline = is_on;
      if (letter == 's') flags_.dot_is_all = is_on;
      if (letter == 'x') flags_.verbose = is_on;
      // Classes already hold only what ASCII and Unicode agree on.
      if (std::u32string_view(U"-imsxau").find(letter) != std::u32string_view::npos) continue;
      fail<RequestError>(
          "it has '(?{}', and no back-reference, atomic group or condition can be "
          "enforced. Leave that out.",
          printable(utf8::encode(letter)));
    }
    return false;
  }

  Syntax group() {
    const Flags outer = flags_;
    const auto kind = take("?=")    ? Syntax::ahead
                      : take("?!")  ? Syntax::not_ahead
                      : take("?<=") ? Syntax::behind
                      : take("?<!") ? Syntax::not_behind
                                    : Syntax::plain;
    if (take("?<") || take("?P<")) take_until('>');
    if (take("?") && read_flags()) return {};
    if (++depth_ > kMostGroupDepth) {
      fail<RequestError>("its groups are more than {} deep. Simplify it.", kMostGroupDepth);
    }
    const bool negates = kind == Syntax::not_ahead || kind == Syntax::not_behind;
    const bool was_negated = std::exchange(negated_, negated_ != negates);
    Syntax inside = choice();
    next();
    negated_ = was_negated;
    flags_ = outer;
    --depth_;
    if (kind == Syntax::plain) return inside;
    return Syntax::of(kind, {std::move(inside)});
  }

  CharClass bracket() {
    const bool negated = take("^");
    CharClass all;
    const auto only = [](const CharClass& set) -> std::optional<char32_t> {
      const auto& ranges = set.possible.ranges();
      if (ranges.size() != 1 || ranges[0].first != ranges[0].last) return std::nullopt;
      return ranges[0].first;
    };
    // Python reads a leading ] as a literal. ECMAScript's [^] is told apart by having no second ].
    if (rest_.starts_with(']') && rest_.find(']', 1) < rest_.find('[')) all = member(true);
    while (!take("]")) {
      const CharClass first = member(true);
      all = all | first;
      terms_.spend(4 + all.possible.ranges().size());
      if (!only(first) || rest_.starts_with("-]") || !take("-")) continue;
      const std::optional<char32_t> last = only(member(true));
      if (last < only(first)) fail<RequestError>("it has a range that runs backwards. Correct it.");
      all = all | CharClass::exactly({*only(first), *last});
    }
    return negated ? ~cased(all) : cased(all);
  }

  CharClass member(bool in_bracket) {
    if (in_bracket && rest_.starts_with("[:")) {
      const std::string_view name = rest_.substr(2, rest_.find(':', 2) - 2);
      const auto set = CharClass::of_posix_name(name);
      if (set && take(fmt::format("[:{}:]", name))) return *set;
    }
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
    const std::string name = take("{") ? std::string(take_until('}')) : utf8::encode(next());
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
    constexpr std::u32string_view kLetters = U"ntrfva";
    constexpr char32_t kMeanings[]{'\n', '\t', '\r', '\f', '\v', '\a'};
    if (const size_t at = kLetters.find(letter); at < kLetters.size()) return kMeanings[at];
    if (letter == '0') {
      const std::string_view digits =
          rest_.substr(0, std::min<size_t>(rest_.find_first_not_of("01234567"), 2));
      rest_.remove_prefix(digits.size());
      return number(digits, 8, 0);
    }
    if (letter == 'c') return next() % 32;
    if (letter == 'U') return std::min(hexadecimal(8), CharSet::kLast);
    if (letter == 'x' && !rest_.starts_with('{')) return hexadecimal(2);
    if (letter == 'u' || letter == 'x') {
      const char32_t unit = take("{") ? number(take_until('}'), 16, 0) : hexadecimal(4);
      if (unit >> 10 != 0xD800 >> 10 || !take("\\u")) return std::min(unit, CharSet::kLast);
      return 0x10000 + ((unit & 0x3FF) << 10) + (hexadecimal(4) & 0x3FF);
    }
    if (letter < 0x80 && std::isalnum(static_cast<int>(letter)) != 0) {
      fail<RequestError>(R"(it has \{}, and no back-reference or named character can be enforced. )"
                         "Leave that out.",
                         static_cast<char>(letter));
    }
    return letter;
  }

  std::string_view rest_;
  Match match_;
  Terms& terms_;
  bool negated_;
  Flags flags_;
  int depth_ = 0;
  bool is_start_ = false;     // True if the last atom is ^.
  bool after_start_ = false;  // True if the atom before that is ^.
};

}  // namespace

Syntax parse_pattern(std::string_view pattern, Match match, Terms& terms, Dialects dialects) {
  return Parser(pattern, match, terms, dialects).all();
}

}  // namespace tandem::grammar
