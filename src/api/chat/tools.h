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
  bool deferred = false;  // It can be called, but only a message shows it.
  bool allowed = true;    // By the request's choice.

  // In OpenAI's form, as templates read it. Some fail without a description, and none needs more.
  [[nodiscard]] jinja::Value function() const;
};

struct ToolUse {
  std::vector<Tool> tools;
  grammar::OutputSpec::Calls calls = grammar::OutputSpec::Calls::optional;
  bool parallel = true;

  // Lets the model call only the tools that these fields name, each of which must be a tool's name.
  void allow_only(std::span<const Field> names);
  // Has the model call the named tool, once.
  void require(const Field& name);
  // Throws a FieldError that names `choice` if a call is required and there is no tool.
  void check(const Field& choice) const;

  // The tools at the start of the prompt. If all are deferred, the first is there even so, since a
  // template tells how to call only when it has one.
  [[nodiscard]] std::vector<const Tool*> listed() const;
};

// The schema of a tool that takes no arguments.
jinja::Value no_parameters();

// Throws a FieldError unless `name` holds a name that every format of calls can carry.
void check_tool_name(const Field& name);

// Reads "none", "auto" or "required". A field that is not set means "auto".
grammar::OutputSpec::Calls read_call_mode(const Field& field);

// Returns a new call's id, which is the same when its stream is resumed.
std::string call_id(std::string_view request_id, size_t prompt_tokens, int choice, int index);

}  // namespace tandem::api
