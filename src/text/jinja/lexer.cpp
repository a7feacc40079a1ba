#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/utf8.h"
#include "text/jinja/string_ops.h"

namespace tandem::jinja {
namespace {

bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_part(char c) {
  return is_ascii_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    while (at_ < source_.size()) {
      const size_t tag = find_tag();
      add_data(tag);
      if (tag == source_.size()) break;
      if (accept_word_tag("raw", false)) {
        read_raw();
      } else if (source_[tag + 1] == '#') {
        skip_comment();
      } else {
        read_tag(source_[tag + 1] == '%' ? "%}" : "}}");
      }
    }
    add(Token::Kind::end, 0);
    return std::move(tokens_);
  }

 private:
  [[nodiscard]] std::string_view rest() const { return source_.substr(at_); }
  [[nodiscard]] char char_at(size_t at) const { return at < source_.size() ? source_[at] : '\0'; }
  [[nodiscard]] bool is_sign(size_t at) const { return char_at(at) == '-' || char_at(at) == '+'; }

  int line() {
    line_ += static_cast<int>(std::count(source_.begin() + counted_, source_.begin() + at_, '\n'));
    counted_ = at_;
    return line_;
  }

  [[noreturn]] void reject(const std::string& cause) { throw SyntaxError(line(), cause); }

  void add(Token::Kind kind, size_t size, Value value = {}) {
    tokens_.push_back({kind, line(), source_.substr(at_, size), std::move(value)});
    at_ += size;
  }

  bool accept(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    at_ += text.size();
    return true;
  }

  void skip_spaces() { at_ = source_.size() - trimmed(rest(), Side::left).size(); }

  [[nodiscard]] size_t find_tag() const {
    for (size_t at = at_; (at = source_.find('{', at)) != kNowhere; ++at) {
      const char next = char_at(at + 1);
      if (next == '{' || next == '%' || next == '#') return at;
    }
    return source_.size();
  }

  // Adds the text up to `tag`, without the whitespace that the tag strips on its left.
  void add_data(size_t tag) {
    std::string_view text = source_.substr(at_, tag - at_);
    if (char_at(tag + 2) == '-') {
      text = trimmed(text, Side::right);
    } else if (tag < source_.size() && char_at(tag + 1) != '{' && char_at(tag + 2) != '+') {
      const size_t last_line = text.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && trimmed(text.substr(last_line), Side::left).empty()) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) add(Token::Kind::data, text.size(), Value::text(text));
    at_ = tag;
  }

  // Consumes a tag's end, and the whitespace that it strips on its right.
  bool accept_end(std::string_view end, bool trims_newline) {
    const char sign = is_sign(at_) ? source_[at_] : '\0';
    const size_t start = sign != 0 ? at_ + 1 : at_;
    if (!source_.substr(start).starts_with(end) || (sign == '+' && !trims_newline)) return false;
    at_ = start + end.size();
    if (sign == '-') skip_spaces();
    if (sign == 0 && trims_newline) accept("\n");
    return true;
  }

  // Consumes "{% word %}" if that comes next.
  bool accept_word_tag(std::string_view word, bool trims_newline) {
    const size_t start = at_;
    if (accept("{%")) {
      if (is_sign(at_)) ++at_;
      skip_spaces();
      if (accept(word)) {
        skip_spaces();
        if (accept_end("%}", trims_newline)) return true;
      }
    }
    at_ = start;
    return false;
  }

  void read_raw() {
    const size_t start = at_;
    for (size_t tag = start; (tag = source_.find("{%", tag)) != kNowhere; tag += 2) {
      at_ = tag;
      if (!accept_word_tag("endraw", true)) continue;
      const size_t after = std::exchange(at_, start);
      add_data(tag);
      at_ = after;
      return;
    }
    at_ = start;
    reject("{% raw %} has no {% endraw %}");
  }

  void skip_comment() {
    const size_t body = at_ + (is_sign(at_ + 2) ? 3 : 2);
    const size_t end = source_.find("#}", body);
    if (end == kNowhere) reject("a comment is not closed");
    at_ = end > body && is_sign(end - 1) ? end - 1 : end;
    accept_end("#}", true);
  }

  void read_tag(std::string_view end) {
    const int first_line = line();
    add(Token::Kind::delimiter, 2);
    if (is_sign(at_)) ++at_;
    int open_brackets = 0;  // Inside brackets, "}}" closes two dicts and not the tag.
    while (true) {
      skip_spaces();
      const int end_line = line();
      if (open_brackets <= 0 && accept_end(end, end == "%}")) {
        tokens_.push_back({Token::Kind::delimiter, end_line, end, {}});
        return;
      }
      if (at_ == source_.size()) {
        throw SyntaxError(first_line, fmt::format("a tag is not closed with {}", end));
      }
      const char first = source_[at_];
      if (is_ascii_digit(first)) {
        read_number();
      } else if (first == '"' || first == '\'') {
        read_string();
      } else if (is_name_part(first)) {
        add(Token::Kind::name,
            std::find_if_not(source_.begin() + at_, source_.end(), is_name_part) - source_.begin() -
                at_);
      } else {
        read_symbol();
        if (std::string_view("([{").find(first) != kNowhere) ++open_brackets;
        if (std::string_view(")]}").find(first) != kNowhere) --open_brackets;
      }
    }
  }

  void read_symbol() {
    for (const std::string_view pair : {"**", "//", "==", "!=", "<=", ">="}) {
      if (rest().starts_with(pair)) {
        add(Token::Kind::symbol, 2);
        return;
      }
    }
    if (std::string_view("+-*/%~<>=.,:|()[]{}").find(source_[at_]) == kNowhere) {
      reject(fmt::format("unexpected '{}'", printable(rest().substr(0, utf8::next(rest(), 0)))));
    }
    add(Token::Kind::symbol, 1);
  }

  [[nodiscard]] size_t end_of_digits(size_t at) const {
    while (is_ascii_digit(char_at(at)) || (char_at(at) == '_' && is_ascii_digit(char_at(at + 1))))
      ++at;
    return at;
  }

  void read_number() {
    const char prefix = source_[at_] == '0' ? static_cast<char>(char_at(at_ + 1) | 0x20) : '\0';
    const int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    const size_t integer_end = end_of_digits(at_);
    size_t end = integer_end;
    if (base != 10) {
      while (is_name_part(char_at(end))) ++end;
    } else if (source_[at_ - 1] != '.') {  // In "x.0.1", 0 and 1 are indices.
      if (char_at(end) == '.' && is_ascii_digit(char_at(end + 1))) end = end_of_digits(end + 1);
      const size_t exponent = end + (is_sign(end + 1) ? 2 : 1);
      if ((char_at(end) | 0x20) == 'e' && is_ascii_digit(char_at(exponent)))
        end = end_of_digits(exponent);
    }
    const std::string_view text = source_.substr(at_, end - at_);
    std::string digits(base == 10 ? text : text.substr(std::min<size_t>(2, text.size())));
    std::erase(digits, '_');
    const char* last = digits.data() + digits.size();
    const bool is_real = base == 10 && end != integer_end;
    uint64_t integer = 0;
    double real = 0;
    const auto result = is_real ? std::from_chars(digits.data(), last, real)
                                : std::from_chars(digits.data(), last, integer, base);
    if (result.ec != std::errc() || result.ptr != last) {
      reject(fmt::format("the number {} is malformed or too large", printable(text)));
    }
    add(Token::Kind::literal, text.size(), is_real ? Value(real) : Value(integer));
  }

  void read_string() {
    std::string text;
    size_t at = at_ + 1;
    while (char_at(at) != source_[at_]) {
      if (at >= source_.size()) reject("a string is not closed");
      if (source_[at] == '\\') {
        at = read_escape(at + 1, text);
      } else {
        text += source_[at++];
      }
    }
    add(Token::Kind::literal, at + 1 - at_, Value::text(text));
  }

  // Reads one of Python's escapes. `at` is just past the backslash, and the result is just past the
  // escape.
  size_t read_escape(size_t at, std::string& text) {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    const char letter = char_at(at);
    if (letter == '\n') return at + 1;
    if (letter == 'N') reject("the escape \\N is not supported");
    if (const size_t index = kLetters.find(letter); index != kNowhere) {
      text += kMeanings[index];
      return at + 1;
    }
    const bool is_octal = letter >= '0' && letter <= '7';
    const size_t width = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (!is_octal && width == 0) {
      text += '\\';
      return at;
    }
    const std::string_view digits =
        is_octal ? source_.substr(at, 3) : source_.substr(at + 1, width);
    uint32_t code = 0;
    const char* end =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, is_octal ? 8 : 16).ptr;
    if ((!is_octal && static_cast<size_t>(end - digits.data()) != width) || code > 0x10FFFF ||
        (code >= 0xD800 && code < 0xE000)) {
      reject(fmt::format("the escape \\{}{} is not a character", letter, printable(digits)));
    }
    text += utf8::encode(code);
    return end - source_.data();
  }

  std::string_view source_;
  size_t at_ = 0;
  size_t counted_ = 0;  // `line_` is the line at this offset.
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::string normalize_newlines(std::string_view source) {
  std::string result;
  for (size_t at = 0; at < source.size(); ++at) {
    if (source.substr(at).starts_with("\r\n")) continue;
    result += source[at] == '\r' ? '\n' : source[at];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

std::vector<Token> lex(std::string_view source) { return Lexer(source).run(); }

}  // namespace tandem::jinja
