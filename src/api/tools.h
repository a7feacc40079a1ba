#pragma once

#include <string>
#include <vector>

#include "text/grammar/output_spec.h"

namespace tandem::api {

struct Message;

struct Tool {
  std::string name;
  jinja::Value definition;  // In OpenAI's form, as templates read it.
  jinja::Value parameters;
  bool strict = false;
  bool allowed = true;  // By the request's choice.
};

struct ToolUse {
  std::vector<Tool> tools;
  grammar::OutputSpec::Calls calls = grammar::OutputSpec::Calls::optional;
  bool parallel = true;
};

// For a template that knows nothing of tools: describes them in the system message, and writes
// calls and their results into the messages' text, all in the Hermes format.
void write_tools_as_text(const std::vector<Tool>& tools, std::vector<Message>& messages);

// Mistral's templates take only ids of nine letters or digits.
void shorten_call_ids(std::vector<Message>& messages);

// Harmony's template shows one call in a message, with either text or reasoning, and takes each
// result for that of the call just before it.
void separate_calls(std::vector<Message>& messages);

// It also takes the default of an `enum` or a `oneOf` for a text, and fails on anything else.
jinja::Value with_defaults_as_text(const jinja::Value& definition);

// Gemma's template puts a message's text after its calls' results, and ends the turn there. So in
// the turn that is still going on, that text becomes reasoning, which it puts before the calls.
void keep_turn_open(std::vector<Message>& messages);

// A new call's id. `seed` has to differ between answers, and be the same when one is resumed.
std::string call_id(std::string_view seed, int index);

}  // namespace tandem::api
