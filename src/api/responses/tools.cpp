#include "api/responses/tools.h"

#include <algorithm>
#include <set>
#include <utility>

#include "api/chat/message.h"
#include "api/field.h"
#include "api/limits.h"
#include "json/writer.h"

namespace tandem::api::responses {
namespace {

constexpr BuiltInTool kBuiltIns[]{
    {"shell", "sh", "action", "Runs shell commands one after another, and returns their output.",
     R"({"type": "object", "required": ["commands"], "additionalProperties": false, "properties": {
       "commands": {"type": "array", "items": {"type": "string"}},
       "timeout_ms": {"type": "integer"},
       "max_output_length": {"type": "integer"}}})"},
    {"local_shell", "lsh", "action", "Runs a program, and returns its output.",
     R"({"type": "object", "required": ["type", "command", "env"], "additionalProperties": false,
       "properties": {
       "type": {"type": "string", "enum": ["exec"]},
       "command": {"type": "array", "items": {"type": "string"},
                   "description": "The program and its arguments."},
       "env": {"type": "object", "additionalProperties": {"type": "string"},
               "description": "Environment variables to add, or {}."},
       "working_directory": {"type": "string"},
       "timeout_ms": {"type": "integer"}}})"},
    {"apply_patch", "apc", "operation", "Creates, changes or deletes one file.",
     R"({"type": "object", "required": ["type", "path", "diff"], "additionalProperties": false,
       "properties": {
       "type": {"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
       "path": {"type": "string"},
       "diff": {"type": "string", "description": ")"
     "To create: every line, each after a '+'. To update: hunks that each begin with a line '@@', "
     "then have lines that begin with ' ' (context), '-' (removed) or '+' (added), and have no "
     "line "
     R"(numbers. To delete: nothing."}}})"},
    {"tool_search", "tsc", "arguments", "Searches for more tools.",
     R"({"type": "object", "required": ["query"], "properties": {"query": {"type": "string"}}})"}};

void describe_custom(Fields& fields, Tool& tool) {
  Fields format(fields["format"]);
  JsonWriter json;
  json.begin_object().key("type").string("object").key("properties").begin_object().key("input");
  json.begin_object().key("type").string("string");
  if (format["type"].one_of({"text", "grammar"}) == "grammar") {
    const std::string_view syntax = *format["syntax"].required().one_of({"regex", "lark"});
    const std::string_view definition = *format["definition"].required().string();
    tool.description +=
        fmt::format("\n\nThe input must follow this {} grammar:\n{}", syntax, definition);
    if (syntax == "regex") {
      json.key("pattern").string(fmt::format("^(?:{})$", definition));
    } else {
      tool.input_grammar = definition;
    }
  }
  json.end_object().end_object().key("required").raw(R"(["input"])");
  json.key("additionalProperties").boolean(false).end_object();
  tool.parameters = jinja::parse_variables(json.take(), "A custom tool");
  tool.strict = true;
}

void describe_built_in(const BuiltInTool& built_in, Fields& fields, Tool& tool) {
  tool.name = built_in.type;
  if (tool.description.empty()) tool.description = built_in.description;
  for (const Field& field : Fields(fields["environment"])["skills"].items()) {
    Fields skill(field);
    add_line(tool.description,
             fmt::format("The skill {} is in {}: {}", *skill["name"].required().string(),
                         *skill["path"].required().string(),
                         skill["description"].string().value_or("")));
  }
  // A client can read a call only if it has the form that the API gives it.
  tool.strict = !fields["parameters"].is_set();
  if (tool.strict) tool.parameters = jinja::parse_variables(built_in.schema, "A built-in tool");
}

}  // namespace

const BuiltInTool* find_built_in(std::string_view type) {
  const auto* found = std::ranges::find(kBuiltIns, type, &BuiltInTool::type);
  return found != std::end(kBuiltIns) ? found : nullptr;
}

std::string flat_name(std::string_view space, std::string_view name) {
  if (space == "functions") return std::string(name);  // This is the default namespace.
  return fmt::format("{}{}{}", space, space.empty() || space.ends_with('_') ? "" : "__", name);
}

void ToolReader::add(const Field& list) {
  std::vector<std::string> added;
  add(list, {}, false, added);
  std::set<std::string_view> seen;
  for (const std::string& name : added) {
    if (!seen.insert(name).second)
      list.reject(fmt::format("has a second tool called '{}'. Rename it.", printable(name)));
  }
}

std::string ToolReader::add_in_place(const Field& list) {
  std::vector<std::string> added;
  add(list, {}, true, added);
  std::string text;
  for (const std::string& name : added) add_line(text, catalog_.reveal(name));
  return text;
}

void ToolReader::add(const Field& list, Namespace space, bool deferred,
                     std::vector<std::string>& added) {
  for (const Field& field : list.items(ToolCatalog::kMostDeclared)) {
    Fields fields(field.required());
    if (fields["type"].required().string() == "namespace") {
      if (!space.name.empty()) field.refuse("Give each namespace an entry of its own in 'tools'.");
      add(fields["tools"].required(),
          {*fields["name"].required().string(), fields["description"].string().value_or("")},
          deferred, added);
      continue;
    }
    Tool tool;
    std::optional<ClientTool> known = read(field, fields, tool);
    if (!known) continue;
    known->space = space.name;
    tool.name = flat_name(space.name, tool.name);
    tool.deferred = fields["defer_loading"].boolean().value_or(false) || deferred;
    // The namespace is described only once, since its other tools' names have the same prefix.
    if (!space.description.empty()) {
      add_paragraph(tool.description, fmt::format("Of all tools of {}: {}", space.name,
                                                  std::exchange(space.description, "")));
    }
    fields.report_unread({"execution"});
    tools[added.emplace_back(tool.name)] = std::move(*known);
    catalog_.add(std::move(tool), field);
  }
}

// Returns nothing for a tool that the model is not given.
std::optional<ClientTool> ToolReader::read(const Field& field, Fields& fields, Tool& tool) {
  const std::string_view type = *fields["type"].string();
  if (type.starts_with("computer")) {
    field.refuse("Open models do not know its actions. Declare functions for them instead.");
  }
  if (type == "tool_search" && fields["execution"].string() != "client") {
    catalog_.skip_search(field, type);
    return std::nullopt;
  }
  const BuiltInTool* built_in = find_built_in(type);
  if (type == "shell" &&
      Fields(fields["environment"])["type"].string().value_or("local") != "local") {
    built_in = nullptr;
  }
  if (built_in == nullptr && type != "function" && type != "custom") {
    catalog_.skip_hosted(field, type);
    return std::nullopt;
  }
  const Field parameters = fields["parameters"];
  static_cast<void>(Fields(parameters));
  tool.parameters = parameters.is_set() ? parameters.value() : no_parameters();
  tool.description = fields["description"].string().value_or("");
  tool.strict = fields["strict"].boolean().value_or(false);
  if (built_in != nullptr) {
    describe_built_in(*built_in, fields, tool);
  } else {
    tool.name = *fields["name"].required().string();
  }
  if (type == "custom") describe_custom(fields, tool);
  return ClientTool{tool.name, "", type == "custom", built_in};
}

// Returns the flat name of the tool that a choice means, at the place where the choice names it.
Field ToolReader::name_in(const Field& choice) {
  Fields fields(choice.required());
  const std::string_view type = *fields["type"].required().string();
  const bool is_named = type == "function" || type == "custom";
  const Field field = is_named ? fields["name"].required() : fields["type"];
  const std::string_view name = *field.string();
  auto found = tools.find(flat_name(fields["namespace"].string().value_or(""), name));
  if (found == tools.end()) {
    found = std::ranges::find_if(tools, [&](const auto& tool) { return tool.second.name == name; });
  }
  if (found == tools.end()) field.expect("the name of one of the tools that the client runs");
  catalog_.load(found->first);
  return {jinja::Value::text(found->first), field.path()};
}

ToolUse ToolReader::read_use(const Field& choice, bool parallel) {
  ToolUse use;
  use.parallel = parallel;
  if (!choice.is_set() || choice.is_string()) {
    use.calls = read_call_mode(choice);
    use.tools = catalog_.callable(use.calls != grammar::OutputSpec::Calls::none);
  } else if (Fields fields(choice); fields["type"].string() == "allowed_tools") {
    use.calls = read_call_mode(fields["mode"]);
    std::vector<Field> names = fields["tools"].required().items(limits::kTools);
    if (names.empty()) fields["tools"].reject("is empty. Name a tool, or choose \"none\".");
    for (Field& name : names) name = name_in(name);
    use.tools = catalog_.callable(true);
    use.allow_only(names);
  } else {
    const Field name = name_in(choice);
    use.tools = catalog_.callable(true);
    use.require(name);
  }
  use.check(choice);
  return use;
}

}  // namespace tandem::api::responses
