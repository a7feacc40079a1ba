#pragma once

#include <functional>
#include <map>
#include <memory>
#include <unordered_set>

#include "history/history.h"
#include "http/event_loop.h"
#include "http/server.h"
#include "http/service.h"
#include "serving/auth/account.h"
#include "serving/auth/api_keys.h"
#include "serving/auth/hosts.h"
#include "serving/auth/origins.h"
#include "serving/auth/tenant.h"
#include "serving/routes.h"
#include "tracing/tracer.h"

namespace tandem::serving {

struct FrontendOptions {
  ApiKeys keys;
  ApiKeys admin_keys;
  AllowedOrigins origins;
  AllowedHosts hosts;
  bool shares_prefix_cache = false;  // If this is set, all API keys share one prefix cache.
  http::Clock::duration heartbeat = std::chrono::seconds(10);
  history::Options history;
  std::optional<tracing::Options> tracing;

  [[nodiscard]] Tenant tenant_of(const std::string& owner) const {
    return Tenant(shares_prefix_cache ? "" : owner);
  }
};

// The frontend does what every server does around its routes: keys, limits, origins, errors,
// logs, traces and shutting down. It belongs to the loop's thread, and must outlive the HTTP
// server.
class Frontend final : public http::Service {
 public:
  static constexpr int kRetrySeconds = 5;

  Frontend(http::EventLoop& loop, FrontendOptions options);

  [[nodiscard]] http::EventLoop& loop() const { return loop_; }
  [[nodiscard]] const FrontendOptions& options() const { return options_; }
  [[nodiscard]] Routes& routes() { return routes_; }

  // Notes the server's address. If only a loopback address keeps strangers out, each request's Host
  // header is checked.
  void listens_on(const http::Server& server) {
    is_private_ = options_.keys.empty() && server.loopback_only();
  }
  [[nodiscard]] bool is_private() const { return is_private_; }
  // An admin has an admin's key. If there is none, the server must be private, and no other site's
  // page may have sent the request. check_admin() throws the StatusError for anyone else.
  [[nodiscard]] bool is_admin(const http::Request& request) const;
  void check_admin(const http::Request& request) const;
  // Throws the StatusError for a request without a client's key.
  void check_client(const http::Request& request) const;
  [[nodiscard]] Usage usage_of(const ApiKeys::Key& key) const;
  [[nodiscard]] const std::optional<tracing::Tracer>& tracer() const { return tracer_; }

  std::shared_ptr<http::Responder> accept(http::Exchange& exchange) override {
    return accept(exchange, routes_);
  }
  // Accepts a request of another protocol, whose `routes` must outlive the exchange.
  std::shared_ptr<http::Responder> accept(http::Exchange& exchange, const Routes& routes);

  // Starts to shut down. Responses that are unfinished after `patience` end with an error, and
  // `done` is called once when the last has gone. From now on, check_open() throws a StatusError.
  void drain(http::Clock::duration patience, std::function<void()> done);
  void check_open() const;
  // Makes drain() wait for as long as the result is held. This is for work that has no client.
  [[nodiscard]] std::shared_ptr<void> delay_shutdown();

  // Returns how many requests have ended with each status. 499 stands for a client that left before
  // its response.
  [[nodiscard]] const std::map<int, uint64_t>& responses() const { return responses_; }

 private:
  friend class Handler;

  [[nodiscard]] std::shared_ptr<Account> admit(const ApiKeys::Key& key);
  void retire(Handler& handler, int status);
  void cut_off();
  void end_drain_if_idle();
  void end_drain();

  http::EventLoop& loop_;
  FrontendOptions options_;
  Routes routes_;
  std::unordered_set<Handler*> handlers_;
  std::map<int, uint64_t> responses_;
  std::map<std::string, std::shared_ptr<Account>> accounts_;
  std::optional<tracing::Tracer> tracer_;

  int delays_ = 0;
  bool is_private_ = false;
  bool draining_ = false;
  std::function<void()> on_drained_;
  http::Timer drain_deadline_;
  http::Timer last_words_deadline_;
};

}  // namespace tandem::serving
