#include "api/openai/tools.h"

#include <algorithm>
#include <cctype>

#include "api/limits.h"

namespace tandem::api::openai {
namespace {

using Calls = grammar::OutputSpec::Calls;

std::string read_name(const Field& field) {
  const std::string_view name = *field.required().string();
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '.' ||
           c == ':';
  };
  if (name.empty() || name.size() > limits::kToolNameBytes ||
      !std::ranges::all_of(name, is_plain)) {
    field.expect(fmt::format("up to {} letters, digits and '_-.:'", limits::kToolNameBytes));
  }
  return std::string(name);
}

Tool read_tool(const Field& field) {
  Fields fields(field.required());
  if (const Field type = fields["type"]; type.string().value_or("function") != "function") {
    type.refuse("Use a function here, or send custom tools to /v1/responses.");
  }
  Fields function(fields["function"].required());
  const Field parameters = function["parameters"];
  static_cast<void>(Fields(parameters));
  Tool tool{read_name(function["name"]), std::string(function["description"].string().value_or("")),
            parameters.is_set() ? parameters.value() : no_parameters(),
            function["strict"].boolean().value_or(fields["strict"].boolean().value_or(false)),
            fields["defer_loading"].boolean().value_or(false)};
  function.report_unread();
  fields.report_unread({"cache_control"});
  return tool;
}

void allow(Fields choice, std::vector<Tool>& tools) {
  static_cast<void>(choice["type"].one_of({"function"}));
  const Field name = Fields(choice["function"].required())["name"].required();
  const auto found = std::ranges::find(tools, *name.string(), &Tool::name);
  if (found == tools.end()) name.expect("the name of one of the tools");
  found->allowed = true;
}

void read_choice(const Field& field, ToolUse& use) {
  if (!field.is_set() || field.is_string()) {
    const auto choice = field.one_of({"none", "auto", "required"});
    use.calls = choice == "none"       ? Calls::none
                : choice == "required" ? Calls::required
                                       : Calls::optional;
    return;
  }
  Fields choice(field);
  for (Tool& tool : use.tools) tool.allowed = false;
  if (choice["type"].one_of({"function", "allowed_tools"}) == "allowed_tools") {
    Fields allowed(choice["allowed_tools"].required());
    read_choice(allowed["mode"], use);
    const std::vector<Field> named = allowed["tools"].required().items(limits::kTools);
    for (const Field& tool : named) allow(Fields(tool), use.tools);
    if (named.empty()) allowed["tools"].reject("is empty. Name a tool, or choose \"none\".");
  } else {
    allow(choice, use.tools);
    use.calls = Calls::required;
    use.parallel = false;
  }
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
  if (use.calls == Calls::required && use.tools.empty()) {
    choice.reject("asks for a call, and there is no tool to call. Add one to 'tools'.");
  }
  return use;
}

}  // namespace tandem::api::openai
