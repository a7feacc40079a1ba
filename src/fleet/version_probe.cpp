#include "fleet/version_probe.h"

#include <utility>

#include "json/value.h"

namespace tandem::fleet {
namespace {

std::string version_in(const std::string& server_info) {
  try {
    return printable(JsonValue::parse(server_info, "")["version"].string().value_or("unknown"));
  } catch (const Error&) {
    return "unknown";
  }
}

}  // namespace

VersionProbe::VersionProbe(http::EventLoop& loop, const std::string& http_url,
                           const std::string& key, std::function<void()> answered)
    : link_(gateway::make_http_link(loop, http::Url::parse(http_url), std::nullopt)),
      fetch_(*link_, {"/server_info", {{"x-api-key", key}}, nullptr, {}, ""},
             std::chrono::seconds(5),
             [this, answered = std::move(answered)](const gateway::Fetch::Result& result) {
               version_ = version_in(result.body);
               answered();
             }) {}

}  // namespace tandem::fleet
