// Reads Lark's grammars. A terminal may end anywhere that its pattern allows, as in Lark's own
// "dynamic_complete" lexer.

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/utf8.h"
#include "text/grammar/pattern.h"
#include "text/grammar/rules/rule_scanner.h"

namespace tandem::grammar {
namespace {

constexpr std::string_view kIgnoredRule = "%ignore";

constexpr std::pair<std::string_view, std::string_view> kCommonTerminals[]{
    {"CNAME", R"([A-Za-z_][A-Za-z0-9_]*)"},
    {"CR", R"(\r)"},
    {"DECIMAL", R"([0-9]+\.[0-9]*|\.[0-9]+)"},
    {"DIGIT", "[0-9]"},
    {"ESCAPED_STRING", R"("([^"\\\n]|\\[^\n])*")"},
    {"FLOAT", R"([0-9]+[eE][+-]?[0-9]+|([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)"},
    {"HEXDIGIT", "[0-9A-Fa-f]"},
    {"INT", "[0-9]+"},
    {"LCASE_LETTER", "[a-z]"},
    {"LETTER", "[A-Za-z]"},
    {"LF", R"(\n)"},
    {"NEWLINE", R"((\r?\n)+)"},
    {"NUMBER", R"(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?)"},
    {"SIGNED_FLOAT", R"([+-]?([0-9]+[eE][+-]?[0-9]+|([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?))"},
    {"SIGNED_INT", "[+-]?[0-9]+"},
    {"SIGNED_NUMBER", R"([+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?)"},
    {"UCASE_LETTER", "[A-Z]"},
    {"WORD", "[A-Za-z]+"},
    {"WS", R"([ \t\f\r\n]+)"},
    {"WS_INLINE", R"([ \t]+)"}};

bool is_terminal_name(std::string_view name) {
  return std::ranges::none_of(name, [](uint8_t letter) { return std::islower(letter) != 0; });
}

class LarkReader : public RuleScanner {
 public:
  LarkReader(std::string_view text, RuleSet& rules)
      : RuleScanner(text, rules), may_ignore_(text.find(kIgnoredRule) != std::string_view::npos) {}

  void read() {
    for (skip_blanks(true); !rest_.empty(); skip_blanks(true)) {
      if (take("%")) {
        directive(take_name());
      } else {
        definition();
      }
      skip_blanks(false);
      if (!rest_.empty() && !take("\n")) reject("has something that is not expected");
    }
    const Expression blank =
        ignored_.empty() ? Expression() : rules_.joined(Expression::choice, std::move(ignored_));
    rules_.define(kIgnoredRule, rules_.repeated(blank, {0, kUnbounded}));
    rules_.start =
        rules_.joined(Expression::sequence, {rules_.named("start"), rules_.named(kIgnoredRule)});
  }

 private:
  // The marks before a name, and its priority, shape only the tree.
  void definition() {
    while (take("?") || take("!")) {
    }
    const std::string_view name = take_name();
    if (name.empty()) reject("needs a rule's name");
    if (take(".")) take_name();
    skip_blanks(false);
    expect(":");
    in_terminal_ = is_terminal_name(name);
    define(name, alternatives(0));
  }

  void directive(std::string_view name) {
    skip_blanks(false);
    if (name == "ignore") {
      in_terminal_ = true;
      ignored_.push_back(alternatives(0));
    } else if (name == "llguidance" && take("{}")) {
      return;
    } else if (name != "import" || !take("common")) {
      reject("has a directive other than %ignore and %import common");
    } else if (take(".")) {
      const std::string_view imported = take_name();
      import_common(imported, take_alias().value_or(imported));
    } else {
      skip_blanks(false);
      expect("(");
      do {
        skip_blanks(true);
        const std::string_view imported = take_name();
        import_common(imported, imported);
        skip_blanks(true);
      } while (take(","));
      expect(")");
    }
  }

  void import_common(std::string_view name, std::string_view as) {
    const auto* found =
        std::ranges::find(kCommonTerminals, name, [](const auto& row) { return row.first; });
    if (found == std::end(kCommonTerminals))
      reject(fmt::format("imports '{}', which is not known", printable(name)));
    define(as, pattern(std::string(found->second)));
  }

  std::optional<std::string_view> take_alias() {
    skip_blanks(false);
    if (!take("->")) return std::nullopt;
    skip_blanks(false);
    return take_name();
  }

  Expression alternatives(int depth) {
    check_depth(depth);
    std::vector<Expression> ways;
    do {
      std::vector<Expression> items;
      for (skip_blanks(depth > 0); !rest_.empty() && std::string_view("\n|)]-").find(
                                                         rest_.front()) == std::string_view::npos;
           skip_blanks(depth > 0)) {
        items.push_back(counted(take_repeats(item(depth), depth)));
      }
      take_alias();
      ways.push_back(rules_.joined(Expression::sequence, std::move(items)));
    } while (take_bar());
    return rules_.joined(Expression::choice, std::move(ways));
  }

  // An alternative may start on a later line.
  bool take_bar() {
    const std::string_view before = rest_;
    skip_blanks(true);
    if (take("|")) return true;
    rest_ = before;
    return false;
  }

  Expression counted(Expression repeatable) {
    if (!take("~")) return repeatable;
    const std::optional<int> fewest = take_count();
    const std::optional<int> most = take("..") ? take_count() : fewest;
    if (!fewest || !most) reject("needs a count");
    return repeated(std::move(repeatable), {*fewest, *most});
  }

  Expression item(int depth) {
    for (const auto& [opening, closing] : {std::pair{"(", ")"}, {"[", "]"}}) {
      if (!take(opening)) continue;
      Expression group = alternatives(depth + 1);
      expect(closing);
      return *opening == '[' ? repeated(std::move(group), {0, 1}) : group;
    }
    if (take("\"")) return token(quoted());
    if (take("/")) return token(slashed());
    const std::string_view name = take_name();
    if (name.empty()) reject("needs a string, a pattern, a group or a rule's name");
    return is_terminal_name(name) ? token(rules_.named(name)) : rules_.named(name);
  }

  Expression token(Expression terminal) {
    if (in_terminal_ || !may_ignore_) return terminal;
    return rules_.joined(Expression::sequence, {rules_.named(kIgnoredRule), std::move(terminal)});
  }

  Expression quoted() {
    const std::string text = take_string();
    if (take("..")) {
      expect("\"");
      const std::string last = take_string();
      if (utf8::count(text) != 1 || utf8::count(last) != 1 || last < text)
        reject("has a range that is not of two characters in order");
      return {.term = rules_.terms.character({utf8::decode(text, 0), utf8::decode(last, 0)})};
    }
    if (!take("i")) return {.term = rules_.terms.literal(text)};
    std::string escaped = "(?i)";
    for (const char byte : text) {
      if (std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos)
        escaped += '\\';
      escaped += byte;
    }
    return pattern(escaped);
  }

  Expression slashed() {
    size_t end = 0;
    while (end < rest_.size() && rest_[end] != '/') end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) reject("has a pattern that does not end");
    const std::string_view text = std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
    std::string flags;
    while (!rest_.empty() &&
           std::string_view("imsxu").find(rest_.front()) != std::string_view::npos) {
      if (rest_.front() != 'u') flags += rest_.front();
      rest_.remove_prefix(1);
    }
    return pattern(flags.empty() ? std::string(text) : fmt::format("(?{}){}", flags, text));
  }

  Expression pattern(const std::string& text) {
    try {
      return {.term = read_pattern(text, Match::whole_text, rules_.terms)};
    } catch (const TooLarge&) {
      throw;
    } catch (const RequestError& error) {
      fail<RequestError>("in /{}/, {}", printable(text), error.what());
    }
  }

  bool may_ignore_;
  bool in_terminal_ = false;
  std::vector<Expression> ignored_;
};

}  // namespace

void read_lark(std::string_view text, RuleSet& rules) { LarkReader(text, rules).read(); }

}  // namespace tandem::grammar
