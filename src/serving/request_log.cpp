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
  if (context.outcome && !context.outcome->finish_reason.empty())
    return context.outcome->finish_reason;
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
  std::string tokens;
  if (const auto& outcome = context.outcome) {
    tokens = fmt::format(" prompt_tokens={} cached_tokens={} output_tokens={}",
                         outcome->prompt_tokens, outcome->cached_tokens, outcome->output_tokens);
  }
  const bool routine =
      context.status == 200 && route != nullptr &&
      (route->access == Route::Access::probe || route->access == Route::Access::polled);
  const std::chrono::duration<double> took = http::Clock::now() - context.start;
  log::write(
      routine ? log::Level::debug : log::Level::info,
      fmt::format("request id={} client={} method={} route={} status={}{} seconds={:.3f} "
                  "end={}",
                  context.id, exchange.client_address(), known_method(exchange.request().method),
                  route != nullptr ? route->pattern : "-", context.status, tokens + context.details,
                  took.count(), how_it_ended(context, ending)));
}

}  // namespace tandem::serving
