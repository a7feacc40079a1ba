#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/jinja/value.h"
#include "text/markup.h"

namespace tandem::grammar {

// What a model may write. Its JSON form keys the cache of grammars, and is sent to gRPC workers.
struct OutputSpec {
  static constexpr int kVersion = 1;

  enum class Answer : uint8_t { text, json_schema, regex, choice, rules };
  enum class Calls : uint8_t { none, optional, required };
  enum class Arguments : uint8_t {
    any,     // Any JSON object.
    best,    // The schema, without the keywords that cannot be enforced.
    strict,  // The whole schema.
  };
  struct Function {
    std::string name;
    jinja::Value parameters;
    Arguments arguments;
    // If this is set, the one string argument follows this grammar, in GBNF or Lark.
    std::string rules = {};
  };
  struct Tools {
    const ToolFormat* format;
    Calls calls;
    bool parallel;
    std::vector<Function> functions;
  };
  struct Reasoning {
    std::string start;
    std::string end;
    bool begun;                     // True if the prompt has already opened the reasoning.
    std::optional<int64_t> budget;  // The most tokens of reasoning.
  };

  Answer answer = Answer::text;
  jinja::Value rule;      // The schema, the pattern, the list of choices, or GBNF or Lark.
  bool is_strict = true;  // If false, a schema keyword that cannot be enforced is dropped.
  std::optional<Tools> tools;
  std::optional<Reasoning> reasoning;
  bool drops_first_space = false;  // True if the detokenizer will drop a leading space.

  // Whether the request asked for any constraint. If not, the grammar only keeps tool calls well
  // formed.
  [[nodiscard]] bool is_binding() const;

  [[nodiscard]] std::string to_json() const;
  // Invalid JSON is a RequestError.
  static OutputSpec from_json(std::string_view json);
};

}  // namespace tandem::grammar
