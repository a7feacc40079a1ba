#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/jinja/value.h"
#include "text/markup.h"

namespace tandem::grammar {

// What a model may write. As JSON it keys the cache of grammars, and travels to gRPC workers.
struct OutputSpec {
  static constexpr int kVersion = 1;

  enum class Answer : uint8_t { text, json_schema, regex, choice };
  enum class Calls : uint8_t { none, optional, required };
  enum class Arguments : uint8_t {
    any,     // Any object.
    best,    // By the schema, less each keyword that cannot be enforced.
    strict,  // By the schema.
  };
  struct Function {
    std::string name;
    jinja::Value parameters;
    Arguments arguments;
  };
  struct Tools {
    ToolFormat format;
    Calls calls;
    bool parallel;
    std::vector<Function> functions;
  };
  struct Reasoning {
    std::string start;
    std::string end;
    bool begun;                     // By the prompt.
    std::optional<int64_t> budget;  // In tokens.
  };

  Answer answer = Answer::text;
  jinja::Value rule;      // The schema, the pattern or the list of choices.
  bool is_strict = true;  // If not, a keyword of the schema that cannot be enforced is left out.
  std::optional<Tools> tools;
  std::optional<Reasoning> reasoning;
  bool drops_first_space = false;  // As the detokenizer will.

  // Whether the request asked for any of it. If not, it only keeps calls well formed.
  [[nodiscard]] bool is_binding() const;

  [[nodiscard]] std::string to_json() const;
  // A fault is a RequestError.
  static OutputSpec from_json(std::string_view json);
};

}  // namespace tandem::grammar
