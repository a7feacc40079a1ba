#include "gateway/backends/worker.h"

#include <algorithm>
#include <utility>

#include "base/hashing.h"
#include "base/log.h"

namespace tandem::gateway {
namespace {

constexpr Clock::duration kDoubtInterval = seconds(1);
constexpr int kPollsAfterUse = 3;

}  // namespace

Worker::Attempt::Attempt(std::shared_ptr<Worker> worker, std::span<const uint64_t> prompt_keys,
                         std::function<void()> lost)
    : worker_(std::move(worker)),
      prompt_keys_(prompt_keys),
      missing_blocks_(prompt_keys.size() - worker_->prefixes.match(prompt_keys)),
      lost_(std::move(lost)),
      place_(worker_->attempts_.insert(worker_->attempts_.end(), this)) {
  worker_->prefixes.remember(prompt_keys);
  worker_->backlog += missing_blocks_;
  ++worker_->load;
  ++worker_->requests_;
}

Worker::Attempt::~Attempt() {
  note_prompt_computed();
  worker_->attempts_.erase(place_);
  --worker_->load;
  worker_->durations_.Observe(std::chrono::duration<double>(Clock::now() - start_).count());
}

Worker::Worker(std::unique_ptr<Link> link, WorkerSpec spec, const GatewayOptions& options)
    : Candidate{.identity = checksum(bytes_of(spec.text())),
                .prefixes = PrefixMemory(options.policy.remembered_bytes)},
      link_(std::move(link)),
      spec_(std::move(spec)),
      url_(spec_.text()),
      options_(options.health),
      policy_(spec_.role == Role::prefill ? options.prefill_policy : options.policy),
      breaker_(options.breaker),
      timer_(link_->loop(), [this] { tick(); }),
      durations_(prometheus::Histogram::BucketBoundaries{0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100,
                                                         300, 1000}) {
  timer_.set({});
}

std::string Worker::id() const { return fmt::format("{:016x}", identity); }

UpstreamRequest Worker::request_for(std::string_view path, http::Headers headers) const {
  if (!spec_.api_key.empty()) headers.emplace_back("Authorization", "Bearer " + spec_.api_key);
  return {path, std::move(headers), nullptr, {}, ""};
}

bool Worker::serves(std::string_view model) const {
  return std::ranges::find(models_, model, &ListedModel::id) != models_.end();
}

bool Worker::can_resume() const {
  return !spec_.hosted && !models_.empty() && models_.front().is_tandem;
}

bool Worker::computes_as(const Worker& other) const {
  return can_resume() && other.can_resume() &&
         models_.front().fingerprint == other.models_.front().fingerprint;
}

std::string_view Worker::status() const {
  if (intent != Intent::serve) return "draining";
  if (health_ == Health::ready) return "ready";
  return health_ == Health::pending ? "pending" : "not_ready";
}

bool Worker::available(Clock::time_point now) const {
  return intent == Intent::serve && health_ == Health::ready && breaker_.admits(load, now);
}

void Worker::note_failure(const std::string& cause) {
  ++failures_;
  suspect_ = true;
  const bool was_closed = breaker_.closed();
  breaker_.fail(Clock::now());
  if (was_closed && !breaker_.closed())
    log::warn("worker {}: its circuit is open: {}", url_, cause);
}

void Worker::tick() {
  const Clock::time_point now = Clock::now();
  const Clock::duration pause = std::min(kDoubtInterval, options_.interval);
  timer_.set(pause);
  poll_cached_prefixes();
  if (check_) return;
  const bool list_is_due = health_ != Health::ready || now - listed_ >= options_.interval;
  const bool in_doubt = suspect_ || failed_checks_ > 0 || (load > 0 && now - heard_ >= pause) ||
                        (spec_.role == Role::prefill && requests_ > requests_at_check_);
  if (options_.enabled && !spec_.hosted && (list_is_due || in_doubt)) {
    fetch(options_.endpoint, &Worker::on_health);
  } else if (list_is_due) {
    fetch(kModelsPath, &Worker::note_models);
  }
}

void Worker::fetch(std::string_view path, void (Worker::*then)(const Fetch::Result&)) {
  check_start_ = Clock::now();
  requests_at_check_ = requests_;
  check_.emplace(*link_, request_for(path), options_.timeout,
                 [this, then](const Fetch::Result& result) {
                   check_.reset();
                   (this->*then)(result);
                 });
}

void Worker::on_health(const Fetch::Result& result) {
  if (result.status / 100 != 2) {
    fail_check(options_.endpoint, result);
    return;
  }
  // After a fault the worker may be a new process, with other models.
  if (health_ != Health::ready || suspect_ || failed_checks_ > 0 ||
      Clock::now() - listed_ >= options_.interval) {
    fetch(kModelsPath, &Worker::note_models);
  }
}

void Worker::note_models(const Fetch::Result& result) {
  std::vector<ListedModel> models = read_model_list(result.body);
  listed_ = Clock::now();
  is_empty_ = result.status == 200 && models.empty() && !spec_.hosted;
  if (is_empty_ && can_resume()) models_.clear();  // Its last model was deleted.
  if (result.status == 200 && !models.empty()) {
    models_ = std::move(models);
    pass_check();
    may_publish_ = can_resume() && policy_.name == "cache_aware";
    publishes &= may_publish_;
    polls_left_ = std::max(polls_left_, 1);
    poll_cached_prefixes();
  } else if (health_ == Health::pending || (options_.enabled && !spec_.hosted)) {
    fail_check(kModelsPath, result);
  }
}

void Worker::poll_cached_prefixes() {
  if (std::exchange(compared, false) || (load > 0 && polls_left_ > 0)) polls_left_ = kPollsAfterUse;
  if (!may_publish_ || polls_left_ == 0 || poll_ || health_ != Health::ready) return;
  --polls_left_;
  poll_.emplace(*link_, request_for(api::kCachedPrefixesPath), options_.timeout,
                [this](const Fetch::Result& result) {
                  poll_.reset();
                  on_cached_prefixes(result);
                });
}

void Worker::on_cached_prefixes(const Fetch::Result& result) {
  if (result.status == 0 || result.status >= 500) return;
  const std::optional<std::vector<uint64_t>> keys = read_cached_prefixes(result.body);
  // A worker that is another gateway, or another version, is not asked again until its models are
  // next listed.
  publishes = may_publish_ = keys.has_value();
  if (!keys) return;
  prefixes.age();
  prefixes.remember(*keys);
  for (const Attempt* attempt : attempts_) prefixes.remember(attempt->prompt_keys_);
}

void Worker::pass_check() {
  failed_checks_ = 0;
  suspect_ = false;
  if (health_ == Health::ready) return;
  if (health_ == Health::unhealthy && ++passed_checks_ < options_.successes) return;
  health_ = Health::ready;
  fault_.clear();
  breaker_.reset();
  if (spec_.role != Role::regular && !can_resume()) {
    log::warn("worker {} is not tandem, so no state moves to or from it.", url_);
  }
  log::info("worker {} is ready, with {}{}", url_, printable(models_.front().id),
            models_.size() > 1 ? fmt::format(" and {} more", models_.size() - 1) : "");
}

void Worker::fail_check(std::string_view path, const Fetch::Result& result) {
  // A worker that is too busy to answer a check, but has sent bytes since, is alive.
  if (result.status == 0 && heard_ > check_start_) return;
  const int status = result.status;
  is_empty_ &= status == 200;
  const std::string fault =
      status == 0     ? result.fault
      : status == 200 ? fmt::format("GET {} lists no model", path)
      : status == 401 || status == 403
          ? fmt::format("GET {} gave {}. Give its key with --worker-api-key", path, status)
          : fmt::format("GET {} gave {}", path, status);
  const bool is_new_fault = std::exchange(fault_, fault) != fault;
  passed_checks_ = 0;
  if (health_ == Health::pending) {
    if (is_new_fault) log::info("waiting for worker {}: {}", url_, fault_);
    return;
  }
  failed_checks_ = std::min(failed_checks_ + 1, options_.failures);
  if (failed_checks_ < options_.failures) return;
  if (std::exchange(health_, Health::unhealthy) == Health::ready) {
    log::warn("worker {} is down: {}", url_, fault_);
    prefixes.forget();
  }
  // A worker that is shutting down still answers, and finishes its requests.
  if (status != 0 && result.body.find(R"("engine_stuck")") == std::string::npos) return;
  while (!attempts_.empty()) std::function{attempts_.front()->lost_}();
}

}  // namespace tandem::gateway
