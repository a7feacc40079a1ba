#include "api/openai/tools.h"

#include <algorithm>
#include <cctype>

#include "api/limits.h"

namespace tandem::api::openai {
namespace {

Tool read_tool(const Field& field) {
  Fields fields(field.required());
  if (const Field type = fields["type"]; type.string().value_or("function") != "function") {
    type.refuse("Use a function here, or send custom tools to /v1/responses.");
  }
  Fields function(fields["function"].required());
  const Field parameters = function["parameters"];
  static_cast<void>(Fields(parameters));
  check_tool_name(function["name"]);
  Tool tool{std::string(*function["name"].string()),
            std::string(function["description"].string().value_or("")),
            parameters.is_set() ? parameters.value() : no_parameters(),
            function["strict"].boolean().value_or(fields["strict"].boolean().value_or(false)),
            fields["defer_loading"].boolean().value_or(false)};
  // A gateway sends a custom tool's grammar in this field.
  tool.input_grammar = fields["input_grammar"].string().value_or("");
  tool.strict |= !tool.input_grammar.empty();
  function.report_unread();
  fields.report_unread({"cache_control"});
  return tool;
}

Field chosen_name(const Field& choice) {
  Fields members(choice);
  static_cast<void>(members["type"].one_of({"function"}));
  return Fields(members["function"].required())["name"];
}

void read_choice(const Field& field, ToolUse& use) {
  if (!field.is_set() || field.is_string()) {
    use.calls = read_call_mode(field);
    return;
  }
  Fields choice(field);
  if (choice["type"].one_of({"function", "allowed_tools"}) != "allowed_tools") {
    use.require(chosen_name(field));
    return;
  }
  Fields allowed(choice["allowed_tools"].required());
  use.calls = read_call_mode(allowed["mode"]);
  std::vector<Field> names = allowed["tools"].required().items(limits::kTools);
  if (names.empty()) allowed["tools"].reject("is empty. Name a tool, or choose \"none\".");
  std::ranges::transform(names, names.begin(), chosen_name);
  use.allow_only(names);
}

}  // namespace

ToolUse read_tool_use(Fields& body) {
  ToolUse use;
  for (const Field& field : body["tools"].items(limits::kTools)) {
    Tool tool = read_tool(field);
    if (std::ranges::count(use.tools, tool.name, &Tool::name) > 0) {
      field.reject(fmt::format("is a second tool called '{}'. Rename it.", tool.name));
    }
    use.tools.push_back(std::move(tool));
  }
  use.parallel = body["parallel_tool_calls"].boolean().value_or(true);
  const Field choice = body["tool_choice"];
  read_choice(choice, use);
  use.check(choice);
  return use;
}

}  // namespace tandem::api::openai
