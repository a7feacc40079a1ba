#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/chat/tools.h"
#include "api/field.h"

namespace tandem::api {

// The tools of a request of Responses or Messages, as functions. A deferred one stays out of the
// prompt's start, so that finding it later does not change what is cached.
class ToolCatalog {
 public:
  static constexpr size_t kMostDeclared = 10'000;  // limits::kTools of them may be in use.

  // Replaces any tool of the same name. `declaration` is where the request has the tool.
  void add(Tool tool, const Field& declaration);
  [[nodiscard]] bool has(const std::string& name) const { return places_.contains(name); }

  // For a tool that the API's own servers would run.
  void skip_hosted(const Field& tool, std::string_view type);
  // For a hosted search for tools. In its place the model is shown the deferred ones too.
  void skip_search(const Field& tool, std::string_view type) {
    skip_hosted(tool, type);
    loads_all_ = true;
  }
  // For a tool that the request names in its choice.
  void load(const std::string& name);

  // Makes a tool callable, and returns the text that shows it to the model.
  [[nodiscard]] std::string reveal(const std::string& name);

  // Returns the tools that the model can call. A request that may call only hosted tools is
  // refused, since the model would invent their results.
  [[nodiscard]] std::vector<Tool> callable(bool may_call) const;

 private:
  struct Entry {
    Tool tool;
    std::string field;
    bool is_revealed = false;
  };

  std::vector<Entry> entries_;
  std::map<std::string, size_t> places_;
  std::optional<Field> first_hosted_;
  bool loads_all_ = false;
};

}  // namespace tandem::api
