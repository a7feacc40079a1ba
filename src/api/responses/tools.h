#pragma once

#include <map>
#include <string>

#include "api/field.h"
#include "api/json_writer.h"

namespace tandem::api::responses {

// A tool as the client knows it. To the model, each is a function with a flat name.
struct ClientTool {
  std::string name;
  std::string space;
  bool is_custom = false;  // Its function has the one argument `input`.
};
using ClientTools = std::map<std::string, ClientTool, std::less<>>;

// Writes `tools`, `tool_choice` and `parallel_tool_calls` as a chat completion's members.
ClientTools write_tools(Fields& request, JsonWriter& json);

}  // namespace tandem::api::responses
