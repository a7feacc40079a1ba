#include "api/chat/tools.h"

#include "api/limits.h"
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

void ToolUse::allow_only(std::span<const Field> names) {
  for (Tool& tool : tools) tool.allowed = false;
  for (const Field& name : names) {
    const auto found = std::ranges::find(tools, *name.required().string(), &Tool::name);
    if (found == tools.end()) name.expect("the name of one of the tools");
    found->allowed = true;
  }
}

void ToolUse::require(const Field& name) {
  allow_only({&name, 1});
  calls = grammar::OutputSpec::Calls::required;
  parallel = false;
}

void ToolUse::check(const Field& choice) const {
  if (calls == grammar::OutputSpec::Calls::required && tools.empty()) {
    choice.reject("asks for a call, and there is no tool to call. Add one to 'tools'.");
  }
}

void check_tool_name(const Field& name) {
  const std::string_view text = *name.required().string();
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.' || c == ':';
  };
  if (text.empty() || text.size() > limits::kToolNameBytes ||
      !std::ranges::all_of(text, is_plain)) {
    name.expect(fmt::format("up to {} letters, digits and '_-.:'", limits::kToolNameBytes));
  }
}

grammar::OutputSpec::Calls read_call_mode(const Field& field) {
  using Calls = grammar::OutputSpec::Calls;
  const auto mode = field.one_of({"none", "auto", "required"});
  return mode == "none" ? Calls::none : mode == "required" ? Calls::required : Calls::optional;
}

std::string call_id(std::string_view request_id, size_t prompt_tokens, int choice, int index) {
  // A client may give every request the same id, so the prompt's length tells its turns apart.
  const std::string seed = fmt::format("{} {} {} {}", request_id, prompt_tokens, choice, index);
  return fmt::format("call_{:.24}", to_hex(sha256({bytes_of(seed)})));
}

}  // namespace tandem::api
