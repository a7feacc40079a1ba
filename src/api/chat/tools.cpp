#include "api/chat/tools.h"

#include "base/hashing.h"
#include "text/jinja/json_input.h"

namespace tandem::api {

jinja::Value Tool::function() const {
  using jinja::Value;
  jinja::Dict function;
  function.set(Value::text("name"), Value::text(name, Origin::request));
  function.set(Value::text("description"), Value::text(description, Origin::request));
  function.set(Value::text("parameters"), parameters);
  return Value(std::move(function));
}

std::vector<const Tool*> ToolUse::listed() const {
  std::vector<const Tool*> listed;
  for (const Tool& tool : tools) {
    if (!tool.deferred) listed.push_back(&tool);
  }
  if (listed.empty() && !tools.empty()) listed.push_back(&tools.front());
  return listed;
}

jinja::Value no_parameters() {
  return jinja::parse_variables(R"({"type": "object", "properties": {}})", "No parameters");
}

std::string call_id(std::string_view seed, int index) {
  return fmt::format("call_{:.24}", to_hex(sha256({bytes_of(fmt::format("{} {}", seed, index))})));
}

}  // namespace tandem::api
