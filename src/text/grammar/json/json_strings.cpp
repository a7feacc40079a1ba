// The rules for strings.

#include <algorithm>

#include "text/grammar/json/json_rules.h"
#include "text/grammar/json/string_formats.h"
#include "text/grammar/rules/add_rules.h"
#include "text/tool_formats/gemma.h"

namespace tandem::grammar {

using jinja::Value;

JsonRules::Strings JsonRules::strings_of(const Shape& shape) {
  Range length = shape.range("minLength", "maxLength");
  std::vector<Term> all;
  std::vector<Term> none;
  if (layout_ == Layout::gemma) all.push_back(terms_.lacking(terms_.literal(gemma::kQuote)));
  if (shape.bare_among != 0) all.push_back(bare_strings(shape.bare_among));
  for (const Value* pattern : shape.all("pattern")) {
    Term term = schema_.reader.pattern(pattern->view(), Dialects::every);
    // A pattern such as ^\w{1,99999}$ only bounds a length, which a counter does more cheaply than
    // states.
    if (const auto run = terms_.as_run(term)) {
      length = {std::max(length.fewest, run->second.fewest),
                std::min(length.most, run->second.most)};
      term = terms_.repeat(run->first, 0, kUnbounded);
    }
    all.push_back(term);
  }
  for (const Value* format : shape.all("format")) {
    const std::string_view pattern = *format_pattern(format->view());
    if (!pattern.empty())
      all.push_back(schema_.reader.pattern(pattern, Dialects::every, Match::whole_text));
  }
  for (const auto& [keyword, value, owner, index] : shape.denied) {
    if (keyword == "pattern") none.push_back(schema_.reader.pattern(value->view(), Dialects::some));
    if (keyword == "format") {
      none.push_back(schema_.reader.pattern(*loose_format_pattern(value->view()), Dialects::some,
                                            Match::whole_text));
    }
    if (keyword != "enum" && keyword != "const") continue;
    for (const Value& each : keyword == "enum" ? one_or_many(*value) : std::span(value, 1)) {
      if (each.is(Value::Type::string)) none.push_back(terms_.literal(each.view()));
    }
  }
  all.push_back(terms_.other_than(terms_.either(none)));
  return {terms_.both(all), length};
}

bool JsonRules::has(const Strings& strings, std::string_view text) {
  terms_.spend(1 + text.size() / 16);
  const auto length = static_cast<int64_t>(Value::text(text).length());
  return strings.length.fewest <= length && length <= strings.length.most &&
         terms_.has(strings.term, text);
}

// A string without quotes must not look like the tag that ends it, or like a value of another
// allowed type.
Term JsonRules::bare_strings(Types others) {
  std::vector<Term> all{terms_.lacking(terms_.literal(tag_after_bare_string()))};
  if (syntax_->marks_types()) return all.front();
  for (const auto& [type, pattern] : {std::pair{types::kNumber, R"(^\s*-?\d[\d.eE+-]*\s*$)"},
                                      {types::kArray | types::kObject, R"(^\s*[\[{])"},
                                      {types::kBoolean, R"(^\s*([Tt]rue|[Ff]alse)\s*$)"},
                                      {types::kNull, R"(^\s*(null|None)\s*$)"}}) {
    if ((others & type) == 0) continue;
    all.push_back(terms_.other_than(schema_.reader.pattern(pattern, Dialects::every)));
  }
  return terms_.both(all);
}

Node JsonRules::text(Node from, Strings strings, Spelling spelling) {
  // Short lengths cost less as states than as a counter.
  constexpr int kMostUnrolled = 4;
  auto& [term, length] = strings;
  if (length.fewest > length.most) return builder_.node();
  Range unrolled;
  if (length.fewest <= kMostUnrolled) std::swap(length.fewest, unrolled.fewest);
  if (length.most <= kMostUnrolled) std::swap(length.most, unrolled.most);
  term = terms_.both({term, terms_.repeat(Terms::kAnyCharacter, unrolled.fewest, unrolled.most)});
  return builder_.text(from, terms_.automaton(term), spelling, length);
}

Node JsonRules::string(Node from, const Strings& strings, Form form) {
  const auto content = [&](Node at, Spelling spelling, std::string_view end) {
    return string_rules_.empty() ? text(at, strings, spelling)
                                 : add_rules(builder_, at, string_rules_, spelling, end);
  };
  // A bare string may be empty, and so cannot be a rule.
  if (form == Form::bare_value) return content(from, Spelling::plain, tag_after_bare_string());
  const auto [entry, is_new] = strings_.try_emplace(strings);
  if (is_new) {
    const bool is_gemma = layout_ == Layout::gemma;
    const std::string_view quote = is_gemma ? gemma::kQuote : "\"";
    entry->second = builder_.node();
    const Node inside = builder_.literal(entry->second, quote);
    builder_.end(builder_.literal(
        is_gemma ? content(inside, Spelling::plain, quote) : content(inside, Spelling::json, ""),
        quote));
  }
  return builder_.call(from, entry->second);
}

}  // namespace tandem::grammar
