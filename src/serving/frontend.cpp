#include "serving/frontend.h"

#include <utility>

#include "base/log.h"
#include "serving/handler.h"

namespace tandem::serving {
namespace {

// A client gets this long to read the error that ends its response.
constexpr http::Clock::duration kLastWordsTime = std::chrono::seconds(1);

}  // namespace

Frontend::Frontend(http::EventLoop& loop, FrontendOptions options)
    : loop_(loop),
      options_(std::move(options)),
      drain_deadline_(loop, [this] { cut_off(); }),
      last_words_deadline_(loop, [this] { end_drain(); }) {
  if (options_.tracing) tracer_.emplace(loop, *options_.tracing);
}

std::shared_ptr<http::Responder> Frontend::accept(http::Exchange& exchange, const Routes& routes) {
  auto handler = std::make_shared<Handler>(*this, exchange, routes);
  handlers_.insert(handler.get());
  return handler;
}

void Frontend::drain(http::Clock::duration patience, std::function<void()> done) {
  log::info("shutting down: {} request{} may take {:g} s more; a second signal stops at once",
            handlers_.size() + delays_, handlers_.size() + delays_ == 1 ? "" : "s",
            std::chrono::duration<double>(patience).count());
  draining_ = true;
  on_drained_ = std::move(done);
  drain_deadline_.set(patience);
  end_drain_if_idle();
}

void Frontend::check_open() const {
  if (draining_) {
    throw http::StatusError(503, "shutting_down", "The server is shutting down. Try again later.",
                            kRetrySeconds);
  }
}

bool Frontend::is_admin(const http::Request& request) const {
  return options_.admin_keys.empty() ? is_private_ && !is_cross_origin(request)
                                     : options_.admin_keys.admit(request);
}

void Frontend::check_admin(const http::Request& request) const {
  if (is_admin(request)) return;
  if (options_.admin_keys.empty()) {
    throw http::StatusError(403, "admin_key_required",
                            "This route is closed. Start the server with --admin-api-key.");
  }
  throw http::StatusError(
      401, "invalid_api_key",
      "This route needs the key of --admin-api-key. Send it as 'Authorization: Bearer KEY'.");
}

void Frontend::check_client(const http::Request& request) const {
  if (options_.keys.admit(request)) return;
  throw http::StatusError(401, "invalid_api_key",
                          "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY' "
                          "or as 'x-api-key: KEY'.");
}

std::shared_ptr<Account> Frontend::admit(const ApiKeys::Key& key) {
  std::shared_ptr<Account>& account = accounts_[key.account()];
  if (!account) account = std::make_shared<Account>();
  account->admit(key.allowance, http::Clock::now());
  return account;
}

Usage Frontend::usage_of(const ApiKeys::Key& key) const {
  const auto found = accounts_.find(key.account());
  return found == accounts_.end() ? Usage() : found->second->usage();
}

std::shared_ptr<void> Frontend::delay_shutdown() {
  ++delays_;
  return {this, [](Frontend* self) {
            --self->delays_;
            self->end_drain_if_idle();
          }};
}

void Frontend::end_drain_if_idle() {
  if (handlers_.empty() && delays_ == 0) end_drain();
}

void Frontend::retire(Handler& handler, int status) {
  ++responses_[status];
  handlers_.erase(&handler);
  end_drain_if_idle();
}

void Frontend::cut_off() {
  const http::StatusError refusal(503, "shutting_down",
                                  "The server shut down before the answer was complete. Send the "
                                  "request again, or raise --shutdown-timeout.",
                                  kRetrySeconds);
  for (Handler* handler : handlers_) handler->on_refusal(refusal);
  last_words_deadline_.set(kLastWordsTime);
}

void Frontend::end_drain() {
  if (!on_drained_) return;
  if (tracer_) {
    tracer_->flush(std::exchange(on_drained_, nullptr));
  } else {
    loop_.post(std::exchange(on_drained_, nullptr));
  }
}

}  // namespace tandem::serving
