#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/chat/tools.h"
#include "api/field.h"

namespace tandem::api {

// The tools of a Responses or Messages request, as functions. A deferred tool stays out of the
// prompt's start, so that revealing it later does not change the cached prefix.
class ToolCatalog {
 public:
  static constexpr size_t kMostDeclared = 10'000;  // Only limits::kTools may be in use.

  // Replaces any tool of the same name. `declaration` is where the request has the tool.
  void add(Tool tool, const Field& declaration);
  [[nodiscard]] bool has(const std::string& name) const { return places_.contains(name); }

  // Ignores a hosted tool, which the API's own servers would run.
  void skip_hosted(const Field& tool, std::string_view type);
  // Ignores a hosted tool search. The model is shown the deferred tools instead.
  void skip_search(const Field& tool, std::string_view type) {
    skip_hosted(tool, type);
    loads_all_ = true;
  }
  // Stops deferring a tool, because the request's tool choice names it.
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
