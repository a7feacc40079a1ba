#include "serving/request_log.h"

#include <algorithm>
#include <random>

#include "base/log.h"
#include "serving/routes.h"

namespace tandem::serving {
namespace {

constexpr size_t kMaxIdBytes = 128;
constexpr std::string_view kIdCharacters =
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_.:";

std::string_view known_method(std::string_view method) {
  constexpr std::string_view kKnown[] = {"GET",    "HEAD",  "POST",   "PUT",
                                         "DELETE", "PATCH", "OPTIONS"};
  return std::ranges::count(kKnown, method) > 0 ? method : "-";
}

std::string_view how_it_ended(const RequestContext& context, http::Ending ending) {
  if (!context.error_code.empty()) return context.error_code;
  if (ending == http::Ending::disconnected) return "disconnected";
  if (ending == http::Ending::stalled) return "write_timeout";
  if (ending == http::Ending::aborted) return "aborted";
  const std::optional<Outcome>& outcome = context.report->outcome;
  if (outcome && !outcome->finish_reason.empty()) return outcome->finish_reason;
  return "ok";
}

std::mt19937_64 seeded_generator() {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device()};
  return std::mt19937_64(seed);
}

}  // namespace

std::string request_id_for(const http::Request& request) {
  const std::string_view given = request.header("X-Request-Id");
  if (!given.empty() && given.size() <= kMaxIdBytes &&
      given.find_first_not_of(kIdCharacters) == std::string_view::npos) {
    return std::string(given);
  }
  static thread_local std::mt19937_64 random = seeded_generator();
  return fmt::format("{:016x}{:016x}", random(), random());
}

void log_request(const RequestContext& context, const http::Exchange& exchange,
                 http::Ending ending) {
  const Route* route = context.route;
  const Report& report = *context.report;
  log::Fields fields{{"id", context.id},
                     {"client", std::string(exchange.client_address())},
                     {"method", std::string(known_method(context.request.method))},
                     {"route", std::string(route != nullptr ? route->pattern : "-")},
                     {"status", int64_t{context.status}}};
  if (const auto& outcome = report.outcome) {
    fields.insert(fields.end(), {{"prompt_tokens", outcome->prompt_tokens},
                                 {"cached_tokens", outcome->cached_tokens},
                                 {"output_tokens", outcome->output_tokens}});
    if (outcome->is_estimate) fields.push_back({"tokens", "estimated"});
  }
  fields.insert(fields.end(), report.details.begin(), report.details.end());
  const std::chrono::duration<double> took = http::Clock::now() - context.start;
  fields.push_back({"seconds", took.count()});
  fields.push_back({"end", std::string(how_it_ended(context, ending))});
  if (!report.model.empty()) fields.push_back({"model", report.model});
  if (!context.key_name.empty()) fields.push_back({"key", context.key_name});
  if (context.span && context.span->sampled)
    fields.push_back({"trace_id", context.span->trace_id()});
  const bool routine = context.status == 200 && route != nullptr && route->is_routine();
  log::write(routine ? log::Level::debug : log::Level::info, "request", fields);
}

void describe_request(const RequestContext& context, http::Ending ending, tracing::Span& span) {
  const Report& report = *context.report;
  const std::string method(known_method(context.request.method));
  const std::string route(context.route->pattern);
  std::vector<tracing::Attribute>& all = span.attributes;
  all.insert(all.end(), {{"http.request.method", method},
                         {"http.route", route},
                         {"http.response.status_code", int64_t{context.status}},
                         {"tandem.request_id", context.id}});
  span.name = method + " " + route;
  if (!report.operation.empty() && !report.model.empty()) {
    span.name = fmt::format("{} {}", report.operation, report.model);
    all.insert(all.end(), {{"gen_ai.operation.name", std::string(report.operation)},
                           {"gen_ai.provider.name", "tandem"},
                           {"gen_ai.request.model", report.model},
                           {"gen_ai.response.model", report.model}});
  }
  if (const auto& outcome = report.outcome; outcome && !outcome->is_estimate) {
    all.insert(all.end(), {{"gen_ai.usage.input_tokens", outcome->prompt_tokens},
                           {"gen_ai.usage.cache_read.input_tokens", outcome->cached_tokens},
                           {"gen_ai.usage.output_tokens", outcome->output_tokens}});
  }
  if (report.outcome && !report.outcome->finish_reason.empty())
    all.push_back({"gen_ai.response.finish_reasons", std::vector{report.outcome->finish_reason}});
  if (!context.key_name.empty()) all.push_back({"tandem.key", context.key_name});
  for (const auto& [name, value] : report.details) {
    tracing::Attribute& attribute = all.emplace_back();
    attribute.key = fmt::format("tandem.{}", name);
    std::visit([&](const auto& held) { attribute.value = held; }, value);
  }
  if (context.error_code.empty() && ending == http::Ending::sent) return;
  all.push_back({"error.type", std::string(how_it_ended(context, ending))});
  // By those conventions, a 4xx is not the server's error.
  span.failed = !context.error_code.empty() && context.status / 100 != 4;
}

}  // namespace tandem::serving
