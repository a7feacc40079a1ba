#pragma once

#include <map>
#include <string>

#include "api/chat/tool_catalog.h"

namespace tandem::api::responses {

// A tool that the client runs, and whose calls are items of their own type. The model calls a
// function of the tool's name, whose arguments are the item's member `arguments_key`.
struct BuiltInTool {
  std::string_view type;  // A call's type is this with "_call" added.
  std::string_view id_prefix;
  std::string_view arguments_key;
  std::string_view description;
  std::string_view schema;
};

// Returns null if there is none.
const BuiltInTool* find_built_in(std::string_view type);

// A tool as the client knows it. To the model, each is a function with a flat name.
struct ClientTool {
  std::string name;
  std::string space;
  bool is_custom = false;  // Its function has the one argument `input`.
  const BuiltInTool* built_in = nullptr;
};
using ClientTools = std::map<std::string, ClientTool, std::less<>>;

// Returns the function name that a chat uses for a tool in a namespace.
std::string flat_name(std::string_view space, std::string_view name);

// A request's tools, from `tools` and from the items of its input.
class ToolReader {
 public:
  void add(const Field& list);
  // Adds tools that an item introduces in mid-conversation. Returns the text that shows them.
  [[nodiscard]] std::string add_in_place(const Field& list);

  // Reads `tool_choice`, once all of the tools have been added.
  [[nodiscard]] ToolUse read_use(const Field& choice, bool parallel);

  ClientTools tools;

 private:
  struct Namespace {
    std::string_view name;
    std::string_view description;
  };

  // Adds the flat names to `added`.
  void add(const Field& list, Namespace space, bool deferred, std::vector<std::string>& added);
  [[nodiscard]] std::optional<ClientTool> read(const Field& field, Fields& fields, Tool& tool);
  [[nodiscard]] Field name_in(const Field& choice);

  ToolCatalog catalog_;
};

}  // namespace tandem::api::responses
