#include "api/anthropic/tools.h"

#include <algorithm>

#include "api/chat/message.h"
#include "text/jinja/print.h"

namespace tandem::api::anthropic {
namespace {

// The client runs these tools but sends no schema, since Anthropic's models were trained on them.
struct BuiltInTool {
  std::string_view type_prefix;
  std::string_view description;
  std::string_view schema;
};

constexpr BuiltInTool kBuiltInTools[]{
    {"bash_", "Runs a command in a bash shell, which keeps its state between calls.",
     R"({"type": "object", "properties": {
       "command": {"type": "string", "description": "The command to run."},
       "restart": {"type": "boolean", "description": "Starts a new shell, in place of a command."}}})"},
    {"text_editor_", "Views, creates and edits text files.",
     R"({"type": "object", "required": ["command", "path"], "properties": {
       "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert"]},
       "path": {"type": "string", "description": "A file, or for view also a directory."},
       "view_range": {"type": "array", "items": {"type": "integer"},
                      "description": "For view: the first and last line, from 1."},
       "file_text": {"type": "string", "description": "For create: the whole text."},
       "old_str": {"type": "string", "description": "For str_replace: text that occurs once."},
       "new_str": {"type": "string", "description": "For str_replace: what takes its place."},
       "insert_line": {"type": "integer", "description": "For insert: the line to go after."},
       "insert_text": {"type": "string", "description": "For insert: the text."}}})"},
    {"memory_", "Keeps notes between conversations, in files under /memories. View them first.",
     R"({"type": "object", "required": ["command"], "properties": {
       "command": {"type": "string",
                   "enum": ["view", "create", "str_replace", "insert", "delete", "rename"]},
       "path": {"type": "string", "description": "The file or directory, for all but rename."},
       "view_range": {"type": "array", "items": {"type": "integer"},
                      "description": "For view: the first and last line, from 1."},
       "file_text": {"type": "string", "description": "For create: the whole text."},
       "old_str": {"type": "string", "description": "For str_replace: text that occurs once."},
       "new_str": {"type": "string", "description": "For str_replace: what takes its place."},
       "insert_line": {"type": "integer", "description": "For insert: the line to go after."},
       "insert_text": {"type": "string", "description": "For insert: the text."},
       "old_path": {"type": "string", "description": "For rename."},
       "new_path": {"type": "string", "description": "For rename."}}})"}};

}  // namespace

std::optional<std::string> add_tool(const Field& field, bool deferred, ToolCatalog& catalog) {
  Fields fields(field.required());
  const std::string_view type = fields["type"].string().value_or("custom");
  const auto* built_in = std::ranges::find_if(
      kBuiltInTools, [&](const BuiltInTool& each) { return type.starts_with(each.type_prefix); });
  if (type.starts_with("computer_") || type.starts_with("browser_")) {
    field.refuse("Open models do not know its actions. Declare functions for them instead.");
  }
  if (type.starts_with("tool_search_tool_")) {
    catalog.skip_search(field, type);
    return std::nullopt;
  }
  Tool tool;
  if (type == "custom") {
    tool.description = fields["description"].string().value_or("");
    tool.parameters = fields["input_schema"].required().value();
    static_cast<void>(Fields(fields["input_schema"]));
  } else if (built_in != std::end(kBuiltInTools)) {
    tool.description = built_in->description;
    tool.parameters = jinja::parse_variables(built_in->schema, "A built-in tool");
  } else {
    catalog.skip_hosted(field, type);
    return std::nullopt;
  }
  for (const Field& example : fields["input_examples"].items()) {
    add_line(tool.description,
             fmt::format("Example input: {}", jinja::to_json(example.value(), {}).view()));
  }
  std::string name(*fields["name"].required().string());
  tool.name = name;
  tool.strict = fields["strict"].boolean().value_or(false);
  tool.deferred = fields["defer_loading"].boolean().value_or(false) || deferred;
  fields.report_unread({"cache_control", "eager_input_streaming", "max_characters"});
  catalog.add(std::move(tool), field);
  return name;
}

ToolCatalog read_tools(Fields& request) {
  ToolCatalog catalog;
  for (const Field& field : request["tools"].items(ToolCatalog::kMostDeclared)) {
    const std::string name{Fields(field)["name"].string().value_or("")};
    if (catalog.has(name))
      field.reject(fmt::format("is a second tool called '{}'. Rename it.", printable(name)));
    add_tool(field, false, catalog);
  }
  for (const Field& server : request["mcp_servers"].items()) catalog.skip_hosted(server, "mcp");
  return catalog;
}

ToolUse read_tool_use(Fields& request, ToolCatalog& catalog) {
  const Field field = request["tool_choice"];
  Fields choice(field);
  const std::string_view type =
      field.is_set() ? *choice["type"].required().one_of({"auto", "any", "tool", "none"}) : "auto";
  if (type == "tool") catalog.load(std::string(*choice["name"].required().string()));
  ToolUse use{catalog.callable(type != "none")};
  use.parallel = choice["disable_parallel_tool_use"].boolean() != true &&
                 request["parallel_tool_calls"].boolean() != false;
  if (type == "none") use.calls = grammar::OutputSpec::Calls::none;
  if (type == "any") use.calls = grammar::OutputSpec::Calls::required;
  if (type == "tool") use.require(choice["name"]);
  use.check(field);
  return use;
}

}  // namespace tandem::api::anthropic
