#include "text/grammar/rules/rule_scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/utf8.h"

namespace tandem::grammar {

void RuleScanner::skip_blanks(bool line_breaks_too) {
  while (true) {
    rest_.remove_prefix(
        std::min(rest_.find_first_not_of(line_breaks_too ? " \t\r\n" : " \t\r"), rest_.size()));
    if (!rest_.starts_with('#') && !rest_.starts_with("//")) return;
    rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
  }
}

bool RuleScanner::take(std::string_view word) {
  if (!rest_.starts_with(word)) return false;
  rest_.remove_prefix(word.size());
  return true;
}

void RuleScanner::expect(std::string_view word) {
  if (!take(word)) reject(fmt::format("needs '{}'", word));
}

std::string_view RuleScanner::take_name() {
  size_t size = 0;
  while (size < rest_.size() && !rest_.substr(size).starts_with("->") &&
         (std::isalnum(static_cast<uint8_t>(rest_[size])) != 0 || rest_[size] == '_' ||
          rest_[size] == '-')) {
    ++size;
  }
  return std::exchange(rest_, rest_.substr(size)).substr(0, size);
}

char32_t RuleScanner::take_character() {
  if (take("\\")) {
    for (const auto& [letter, character] :
         {std::pair{"n", '\n'}, {"r", '\r'}, {"t", '\t'}, {"f", '\f'}, {"b", '\b'}}) {
      if (take(letter)) return character;
    }
    for (const auto& [letter, digits] :
         {std::pair<const char*, size_t>{"x", 2}, {"u", 4}, {"U", 8}}) {
      if (!take(letter)) continue;
      const std::string_view hex = rest_.substr(0, digits);
      uint32_t code = 0;
      const char* end = std::from_chars(hex.data(), hex.data() + hex.size(), code, 16).ptr;
      if (end != hex.data() + digits || !CharSet::all().contains(code))
        reject("has an escape that is no character");
      rest_.remove_prefix(digits);
      return code;
    }
    if (!rest_.empty() && std::isalnum(static_cast<uint8_t>(rest_.front())) != 0)
      reject("has an unknown escape");
  }
  if (rest_.empty()) reject("ends too early");
  const char32_t character = utf8::decode(rest_, 0);
  rest_.remove_prefix(utf8::next(rest_, 0));
  return character;
}

std::string RuleScanner::take_string() {
  std::string text;
  while (!take("\"")) text += utf8::encode(take_character());
  return text;
}

std::optional<int> RuleScanner::take_count() {
  constexpr unsigned kMost = 100'000;
  skip_blanks(false);
  unsigned count = 0;
  const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), count);
  if (end == rest_.data()) return std::nullopt;
  if (error != std::errc() || count > kMost) reject(fmt::format("has a count above {}", kMost));
  rest_.remove_prefix(end - rest_.data());
  skip_blanks(false);
  return static_cast<int>(count);
}

Expression RuleScanner::repeated(Expression item, Range repeats) {
  if (repeats.fewest > repeats.most) reject("has a range that ends before it starts");
  return rules_.repeated(std::move(item), repeats);
}

Expression RuleScanner::take_repeats(Expression item, int depth) {
  while (true) {
    skip_blanks(false);
    Range repeats{0, kUnbounded};
    if (take("+")) {
      repeats.fewest = 1;
    } else if (take("?")) {
      repeats.most = 1;
    } else if (take("{")) {
      repeats.fewest = take_count().value_or(0);
      repeats.most = take(",") ? take_count().value_or(kUnbounded) : repeats.fewest;
      expect("}");
    } else if (!take("*")) {
      return item;
    }
    check_depth(++depth);
    item = repeated(std::move(item), repeats);
  }
}

void RuleScanner::define(std::string_view name, Expression body) {
  if (!rules_.define(name, std::move(body)))
    reject(fmt::format("defines a second rule called '{}'", printable(name)));
}

void RuleScanner::check_depth(int depth) const {
  if (depth > kMostDepth) reject(fmt::format("nests more than {} deep", kMostDepth));
}

void RuleScanner::reject(std::string_view fault) const {
  const std::string_view read = text_.substr(0, text_.size() - rest_.size());
  const std::string next = printable(rest_.substr(0, rest_.find('\n')), 24);
  fail<RequestError>("line {} {}{}. Correct it.", std::ranges::count(read, '\n') + 1, fault,
                     next.empty() ? "" : fmt::format(", at '{}'", next));
}

}  // namespace tandem::grammar
