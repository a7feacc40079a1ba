#pragma once

#include <string>
#include <vector>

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

  // The tools at the start of the prompt. If all are deferred, the first is there even so, since a
  // template tells how to call only when it has one.
  [[nodiscard]] std::vector<const Tool*> listed() const;
};

// The schema of a tool that takes no arguments.
jinja::Value no_parameters();

// A new call's id. `seed` has to differ between answers, and be the same when one is resumed.
std::string call_id(std::string_view seed, int index);

}  // namespace tandem::api
