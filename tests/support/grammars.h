#pragma once

#include "text/grammar/output_grammar.h"
#include "text/grammar/recognizer.h"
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

class Language {
 public:
  explicit Language(const grammar::OutputSpec& spec) : output_(spec) {}
  Language(const Language&) = delete;
  Language& operator=(const Language&) = delete;

  bool has(std::string_view text) {
    return recognizer.traits(recognizer.after(recognizer.start(grammar::Grammar::kRoot), text))
        .accepts;
  }

 private:
  grammar::OutputGrammar output_;

 public:
  grammar::Recognizer recognizer{output_.grammar};
};

}  // namespace tandem::testing
