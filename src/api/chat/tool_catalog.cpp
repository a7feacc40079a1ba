#include "api/chat/tool_catalog.h"

#include <algorithm>
#include <utility>

#include "api/field.h"
#include "api/limits.h"
#include "text/jinja/print.h"

namespace tandem::api {

void ToolCatalog::add(Tool tool, const Field& declaration) {
  const auto [place, is_new] = places_.try_emplace(tool.name, entries_.size());
  if (is_new) {
    entries_.push_back({std::move(tool), declaration.path()});
    return;
  }
  Tool& known = entries_[place->second].tool;
  tool.deferred = tool.deferred && known.deferred;
  known = std::move(tool);
}

void ToolCatalog::skip_hosted(const Field& tool, std::string_view type) {
  report_ignored(fmt::format("the hosted tool '{}'", printable(type, 48)));
  if (!first_hosted_) first_hosted_ = tool;
}

void ToolCatalog::load(const std::string& name) {
  if (!has(name)) return;
  Entry& entry = entries_[places_.at(name)];
  entry.tool.deferred = entry.tool.deferred && entry.is_revealed;
}

std::string ToolCatalog::reveal(const std::string& name) {
  // A tool may have been withdrawn since, which must not end the conversation.
  if (!has(name)) return fmt::format("The tool {} is no longer available.", name);
  Entry& entry = entries_[places_.at(name)];
  // A definition is shown only once, so a small request cannot become a huge one by repeating a
  // name.
  if (std::exchange(entry.is_revealed, true) || !entry.tool.deferred || loads_all_) {
    return fmt::format("The tool {} is available.", name);
  }
  return fmt::format("This tool is now available: {}",
                     jinja::to_json(entry.tool.function(), {}).view());
}

std::vector<Tool> ToolCatalog::callable(bool may_call) const {
  // If every tool is deferred, the model has no search tool to reveal them with, so all are loaded.
  const bool loads_all = loads_all_ || std::ranges::all_of(entries_, [](const Entry& entry) {
                           return entry.tool.deferred && !entry.is_revealed;
                         });
  std::vector<Tool> tools;
  for (const auto& [tool, field, is_revealed] : entries_) {
    const bool is_deferred = tool.deferred && !loads_all;
    if (is_deferred && !is_revealed) continue;
    check_tool_name({jinja::Value::text(tool.name), field + ".name"});
    tools.emplace_back(tool).deferred = is_deferred;
  }
  if (tools.size() > limits::kTools) {
    throw FieldError(fmt::format("'tools' has {} tools in use, and the limit is {}. Send fewer.",
                                 tools.size(), limits::kTools),
                     "tools");
  }
  if (tools.empty() && first_hosted_ && may_call) {
    first_hosted_->refuse(
        "It is a hosted tool, which this server cannot run, and the request has no other. Leave it "
        "out, or declare a function that your client runs.");
  }
  return tools;
}

}  // namespace tandem::api
