#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace tandem::jinja {

class SyntaxError : public Error {
 public:
  SyntaxError(int line, const std::string& cause) : Error(cause), line(line) {}
  int line;
};

struct Token {
  enum class Kind : uint8_t {
    data,       // Text between tags, in `value`.
    delimiter,  // {{, }}, {% or %}
    name,
    literal,  // A number or a string, in `value`.
    symbol,
    end,
  };
  Kind kind;
  int line;
  std::string_view text;
  Value value;
};

// Returns the source with every line ending as LF, and without the final one.
std::string normalize_newlines(std::string_view source);

// Applies whitespace control, with trim_blocks and lstrip_blocks on. The last token is `end`.
// The tokens point into `source`, which must be valid UTF-8.
std::vector<Token> lex(std::string_view source);

}  // namespace tandem::jinja
