#include "api/responses/tools.h"

#include <algorithm>

#include "api/limits.h"
#include "api/responses/items.h"
#include "api/warnings.h"

namespace tandem::api::responses {
namespace {

void write_custom(Fields& tool, JsonWriter& json) {
  Fields format(tool["format"]);
  std::string description(tool["description"].string().value_or(""));
  std::optional<std::string> pattern;
  if (format["type"].one_of({"text", "grammar"}) == "grammar") {
    const std::string_view syntax = *format["syntax"].required().one_of({"regex", "lark"});
    const std::string_view definition = *format["definition"].required().string();
    description +=
        fmt::format("\n\nThe input must follow this {} grammar:\n{}", syntax, definition);
    if (syntax == "regex") {
      pattern = fmt::format("^(?:{})$", definition);
    } else {
      warn_rarely("a custom tool's Lark grammar is shown to the model, and not enforced");
    }
  }
  json.key("description").string(description).key("strict").boolean(true).key("parameters");
  json.begin_object().key("type").string("object").key("properties").begin_object().key("input");
  json.begin_object().key("type").string("string");
  if (pattern) json.key("pattern").string(*pattern);
  json.end_object().end_object().key("required").raw(R"(["input"])");
  json.key("additionalProperties").boolean(false).end_object();
}

void write_each(const Field& list, std::string_view space, ClientTools& tools, JsonWriter& json) {
  for (const Field& field : list.items(limits::kTools)) {
    Fields tool(field.required());
    const std::string_view type = *tool["type"].required().string();
    if (type != "function" && type != "custom" && (type != "namespace" || !space.empty())) {
      warn_rarely(fmt::format("skipping the hosted tool '{}'", printable(type, 48)));
      continue;
    }
    const std::string_view name = *tool["name"].required().string();
    if (type == "namespace") {
      write_each(tool["tools"].required(), name, tools, json);
      continue;
    }
    if (tools.empty()) json.key("tools").begin_list();
    tools[flat_name(space, name)] = {std::string(name), std::string(space), type == "custom"};
    json.begin_object().key("type").string("function").key("function").begin_object();
    json.key("name").string(flat_name(space, name));
    if (type == "custom") {
      write_custom(tool, json);
    } else {
      json.key("description").string(tool["description"].string().value_or(""));
      if (tool["parameters"].is_set()) json.key("parameters").value(tool["parameters"].value());
      json.key("strict").boolean(tool["strict"].boolean().value_or(false));
    }
    json.end_object().end_object();
  }
}

void write_named(const Field& field, const ClientTools& tools, JsonWriter& json) {
  Fields choice(field.required());
  static_cast<void>(choice["type"].required().one_of({"function", "custom"}));
  const std::string_view name = *choice["name"].required().string();
  auto found = tools.find(flat_name(choice["namespace"].string().value_or(""), name));
  if (found == tools.end()) {
    found = std::ranges::find_if(tools, [&](const auto& tool) { return tool.second.name == name; });
  }
  if (found == tools.end()) choice["name"].expect("the name of one of the tools");
  json.begin_object().key("type").string("function").key("function").begin_object();
  json.key("name").string(found->first).end_object().end_object();
}

void write_choice(const Field& field, const ClientTools& tools, JsonWriter& json) {
  if (!field.is_set() || (tools.empty() && field.is_string() && field.string() != "required"))
    return;
  json.key("tool_choice");
  if (field.is_string()) {
    json.value(field.value());
    return;
  }
  Fields choice(field);
  if (choice["type"].string() != "allowed_tools") {
    write_named(field, tools, json);
    return;
  }
  json.begin_object().key("type").string("allowed_tools").key("allowed_tools").begin_object();
  json.key("mode").value(choice["mode"].value()).key("tools").begin_list();
  for (const Field& tool : choice["tools"].required().items()) write_named(tool, tools, json);
  json.end_list().end_object().end_object();
}

}  // namespace

ClientTools write_tools(Fields& request, JsonWriter& json) {
  ClientTools tools;
  write_each(request["tools"], "", tools, json);
  if (!tools.empty()) json.end_list();
  write_choice(request["tool_choice"], tools, json);
  const auto parallel = request["parallel_tool_calls"].boolean();
  if (parallel && !tools.empty()) json.key("parallel_tool_calls").boolean(*parallel);
  return tools;
}

}  // namespace tandem::api::responses
