#pragma once

#include <string>
#include <vector>

#include "api/field.h"
#include "text/grammar/output_spec.h"

namespace tandem::api {

struct Tool {
  std::string name;
  std::string description;
  jinja::Value parameters;
  bool strict = false;
  bool deferred = false;  // The tool can be called, but only a message shows its definition.
  bool allowed = true;    // The request's tool choice allows it.
  // A custom tool's input follows this Lark grammar, if it is set.
  std::string input_grammar = {};

  // Returns the function in OpenAI's form, which templates read. It always has a description, since
  // some fail without one.
  [[nodiscard]] jinja::Value function() const;
};

struct ToolUse {
  std::vector<Tool> tools;
  grammar::OutputSpec::Calls calls = grammar::OutputSpec::Calls::optional;
  bool parallel = true;

  // Lets the model call only the tools that these fields name, each of which must be a tool's name.
  void allow_only(std::span<const Field> names);
  // Makes the model call the named tool, once.
  void require(const Field& name);
  // Throws a FieldError that names `choice` if a call is required and there is no tool.
  void check(const Field& choice) const;

  // Returns the tools that go at the start of the prompt. If all are deferred, the first is listed
  // anyway, since a template explains how to call only when it has a tool.
  [[nodiscard]] std::vector<const Tool*> listed() const;
};

// Returns the schema of a tool that takes no arguments.
jinja::Value no_parameters();

// Throws a FieldError unless `name` holds a name that every format of calls can carry.
void check_tool_name(const Field& name);

// Reads "none", "auto" or "required". A field that is not set means "auto".
grammar::OutputSpec::Calls read_call_mode(const Field& field);

// Returns a new call's id, which is the same when its stream is resumed.
std::string call_id(std::string_view request_id, size_t prompt_tokens, int choice, int index);

}  // namespace tandem::api
