#pragma once

#include <algorithm>
#include <random>
#include <stdexcept>

#include "text/grammar/cursor.h"
#include "text/grammar/output_grammar.h"
#include "text/jinja/json_input.h"

namespace tandem::testing {

inline grammar::OutputSpec spec_of_schema(std::string_view json) {
  grammar::OutputSpec spec;
  spec.answer = grammar::OutputSpec::Answer::json_schema;
  spec.rule = jinja::parse_variables(json, "The schema");
  return spec;
}

inline grammar::OutputSpec spec_of_pattern(std::string_view pattern) {
  grammar::OutputSpec spec;
  spec.answer = grammar::OutputSpec::Answer::regex;
  spec.rule = jinja::Value::text(pattern);
  return spec;
}

inline grammar::OutputSpec spec_of_rules(std::string_view source) {
  grammar::OutputSpec spec = spec_of_pattern(source);
  spec.answer = grammar::OutputSpec::Answer::rules;
  return spec;
}

class Language {
 public:
  explicit Language(const grammar::OutputSpec& spec) : output_(spec) {}
  Language(const Language&) = delete;
  Language& operator=(const Language&) = delete;

  bool has(std::string_view text) {
    grammar::Cursor cursor = start();
    cursor.advance(recognizer, text);
    return recognizer.traits(cursor.state).accepts;
  }

  // Returns a text of random bytes that the grammar allows, or nothing if it outgrows `most_bytes`.
  // Throws where no byte can follow.
  std::optional<std::string> draw(std::minstd_rand& random, size_t most_bytes) {
    // Closing marks end a text soon, and a few letters and digits make duplicates likely.
    constexpr std::string_view kUsual = R"("""]]}}},,,ab01.-/@:)";
    grammar::Cursor cursor = start();
    for (std::string text; text.size() < most_bytes;) {
      std::string order;
      for (int count = 0; count < 3; ++count) order += kUsual[random() % kUsual.size()];
      const auto first = static_cast<uint8_t>(random() % 8 == 0 ? random() : ' ' + random() % 95);
      for (int byte = 0; byte < 256; ++byte) order += static_cast<char>(first + byte * (first | 1));
      const bool accepts = recognizer.traits(cursor.state).accepts;
      if (accepts && random() % 2 == 0) return text;
      const auto byte = std::ranges::find_if(order, [&](char each) {
        if (recognizer.after(cursor.state, static_cast<uint8_t>(each)) ==
            grammar::Recognizer::kDead)
          return false;
        grammar::Cursor next = cursor;
        next.advance(recognizer, {&each, 1});
        if (next.is_dead()) return false;
        cursor = std::move(next);
        return true;
      });
      if (byte == order.end() && accepts) return text;
      if (byte == order.end()) throw std::logic_error("nothing can follow " + text);
      text += *byte;
    }
    return std::nullopt;
  }

  [[nodiscard]] const std::vector<std::string>& warnings() const { return output_.warnings; }

 private:
  grammar::Cursor start() { return grammar::Cursor(recognizer.start(grammar::Grammar::kRoot)); }

  grammar::OutputGrammar output_;

 public:
  grammar::Recognizer recognizer{output_.grammar};
};

}  // namespace tandem::testing
