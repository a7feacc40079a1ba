#include "api/chat/tool_catalog.h"

#include <algorithm>
#include <utility>

#include "api/notices.h"
#include "text/jinja/print.h"

namespace tandem::api {

void ToolCatalog::add(Tool tool) {
  const auto [place, is_new] = places_.try_emplace(tool.name, entries_.size());
  if (is_new) {
    entries_.push_back({std::move(tool)});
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
  // Once is enough, and a small request cannot become a huge one by repeating a name.
  if (std::exchange(entry.is_revealed, true) || !entry.tool.deferred || loads_all_) {
    return fmt::format("The tool {} is available.", name);
  }
  return fmt::format("This tool is now available: {}",
                     jinja::to_json(entry.tool.function(), {}).view());
}

bool ToolCatalog::write(bool may_call, JsonWriter& json) const {
  // With no tool to search by, nothing could reveal the others.
  const bool loads_all = loads_all_ || std::ranges::all_of(entries_, [](const Entry& entry) {
                           return entry.tool.deferred && !entry.is_revealed;
                         });
  bool has_any = false;
  for (const auto& [tool, is_revealed] : entries_) {
    const bool is_deferred = tool.deferred && !loads_all;
    if (is_deferred && !is_revealed) continue;
    if (!std::exchange(has_any, true)) json.key("tools").begin_list();
    json.begin_object().key("type").string("function");
    if (is_deferred) json.key("defer_loading").boolean(true);
    json.key("function").begin_object().key("name").string(tool.name);
    json.key("description").string(tool.description).key("parameters").value(tool.parameters);
    json.key("strict").boolean(tool.strict).end_object().end_object();
  }
  if (has_any) json.end_list();
  if (!has_any && first_hosted_ && may_call) {
    first_hosted_->refuse(
        "It is a hosted tool, which this server cannot run, and the request has no other. Leave it "
        "out, or declare a function that your client runs.");
  }
  return has_any;
}

}  // namespace tandem::api
