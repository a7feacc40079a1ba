#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"

namespace tandem::jinja {

// The parsers' position in a template. Every error is a SyntaxError at the current token.
class TokenStream {
 public:
  explicit TokenStream(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  [[nodiscard]] const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  const Token& take() { return tokens_[at_ + 1 < tokens_.size() ? at_++ : at_]; }

  // Whether a name, symbol or delimiter with this text is next.
  [[nodiscard]] bool sees(std::string_view text, size_t ahead = 0) const {
    return peek(ahead).kind != Token::Kind::data && peek(ahead).text == text;
  }

  bool accept(std::string_view text) {
    if (!sees(text)) return false;
    take();
    return true;
  }

  void expect(std::string_view text) {
    if (!accept(text)) reject_in_place_of(fmt::format("'{}'", text));
  }

  Value expect_name() {
    if (peek().kind != Token::Kind::name) reject_in_place_of("a name");
    return Value::text(take().text);
  }

  [[noreturn]] void reject(const std::string& cause) const {
    throw SyntaxError(peek().line, cause);
  }

  [[noreturn]] void reject_in_place_of(std::string_view expected) const {
    if (peek().kind == Token::Kind::end)
      reject(fmt::format("expected {} before the end", expected));
    reject(fmt::format("expected {}, but found '{}'", expected, printable(peek().text, 40)));
  }

  // Counts one level of recursion in a parser, for as long as this lives.
  class Nesting {
   public:
    explicit Nesting(TokenStream& tokens) : depth_(tokens.depth_) {
      if (++depth_ > kMaxDepth) {
        tokens.reject(fmt::format("it nests deeper than the limit of {} levels", kMaxDepth));
      }
    }
    ~Nesting() { --depth_; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;

   private:
    int& depth_;
  };

  static constexpr int kMaxDepth = 100;

 private:
  std::vector<Token> tokens_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace tandem::jinja
