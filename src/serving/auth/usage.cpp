#include "serving/auth/usage.h"

#include <ranges>
#include <set>

#include "json/writer.h"
#include "serving/handler.h"

namespace tandem::serving {
namespace {

// Returns one key of each account, in the order in which they were given.
std::vector<const ApiKeys::Key*> account_holders(const ApiKeys& keys) {
  std::set<Digest> digests;
  std::set<std::string> accounts;
  std::vector<const ApiKeys::Key*> holders;
  for (const ApiKeys::Key& key : keys.all() | std::views::reverse) {
    if (digests.insert(key.digest).second && accounts.insert(key.account()).second)
      holders.push_back(&key);
  }
  std::ranges::reverse(holders);
  return holders;
}

void write_account(const Allowance& allowance, const Usage& usage, JsonWriter& json) {
  allowance.name.empty() ? json.key("name").null() : json.key("name").string(allowance.name);
  json.key("priority").integer(allowance.priority).key("limits").begin_object();
  for (const auto& [name, limit] : {std::pair{"requests_per_minute", allowance.requests_per_minute},
                                    {"tokens_per_minute", allowance.tokens_per_minute},
                                    {"concurrent_requests", allowance.concurrent_requests}}) {
    if (limit) json.key(name).integer(*limit);
  }
  json.end_object().key("requests").integer(usage.requests);
  json.key("refused_requests").integer(usage.refused_requests);
  json.key("open_requests").integer(usage.open_requests);
  json.key("prompt_tokens").integer(usage.prompt_tokens);
  json.key("output_tokens").integer(usage.output_tokens);
}

}  // namespace

void add_usage_route(Frontend& frontend) {
  const auto check = [&](const http::Request& request) {
    if (!frontend.is_admin(request)) frontend.check_client(request);
  };
  const auto serve = [&](Handler& handler, const BodyPtr& /*body*/) {
    const ApiKeys& keys = frontend.options().keys;
    const bool is_admin = frontend.is_admin(handler.request());
    JsonWriter json;
    json.begin_object().key("keys").begin_list();
    for (const ApiKeys::Key* key :
         is_admin ? account_holders(keys) : std::vector{keys.find(handler.request())}) {
      if (key == nullptr) continue;
      write_account(key->allowance, frontend.usage_of(*key), json.begin_object());
      if (is_admin) json.key("source").string(key->source);
      json.end_object();
    }
    handler.respond(200, kJson, json.end_list().end_object().take());
  };
  frontend.routes().add({"GET", "/tandem/usage", Route::Access::own, check, serve});
}

void add_usage_metrics(const Frontend& frontend, MetricsPage& page) {
  for (const ApiKeys::Key* key : account_holders(frontend.options().keys)) {
    if (key->allowance.name.empty()) continue;
    const Usage usage = frontend.usage_of(*key);
    const MetricsPage::Labels labels{{"key", key->allowance.name}};
    page.counter("tandem:key_requests_total", "Requests that a key's limits let in.",
                 usage.requests, labels);
    page.counter("tandem:key_refused_requests_total", "Requests that met a key's limit.",
                 usage.refused_requests, labels);
    page.gauge("tandem:key_open_requests", "A key's requests under way.",
               static_cast<double>(usage.open_requests), labels);
    page.counter("tandem:key_prompt_tokens_total", "A key's prompt tokens, cached or not.",
                 usage.prompt_tokens, labels);
    page.counter("tandem:key_output_tokens_total", "A key's generated tokens.", usage.output_tokens,
                 labels);
  }
}

}  // namespace tandem::serving
