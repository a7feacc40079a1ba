#pragma once

#include <prometheus/histogram.h>

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <utility>

#include "gateway/backends/fetch.h"
#include "gateway/backends/json_scan.h"
#include "gateway/routing/breaker.h"
#include "gateway/routing/policy.h"

namespace tandem::gateway {

// A server behind the gateway, with its models, its health and its requests.
//
// It is checked at the health interval, and every second while it is in doubt: not ready, just
// failed, or silent with requests under way. A prefill worker's faults are seen only by others, so
// it is in doubt whenever it is in use.
class Worker : public Candidate {
 public:
  enum class Health : uint8_t { pending, ready, unhealthy };
  enum class Intent : uint8_t { serve, drain, leave };

  // An attempt counts one request against a worker, for as long as it exists.
  class Attempt {
   public:
    // `lost` is called if the worker is declared dead, and must destroy the attempt. `prompt_keys`
    // must outlive the attempt.
    Attempt(std::shared_ptr<Worker> worker, std::span<const uint64_t> prompt_keys,
            std::function<void()> lost);
    ~Attempt();
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;

    [[nodiscard]] Worker& worker() const { return *worker_; }
    void note_prompt_computed() { worker_->backlog -= std::exchange(missing_blocks_, 0); }

   private:
    friend class Worker;

    std::shared_ptr<Worker> worker_;
    std::span<const uint64_t> prompt_keys_;
    size_t missing_blocks_;
    std::function<void()> lost_;
    std::list<Attempt*>::iterator place_;
    Clock::time_point start_ = Clock::now();
  };

  // `options` must outlive this.
  Worker(std::unique_ptr<Link> link, WorkerSpec spec, const GatewayOptions& options);

  [[nodiscard]] const WorkerSpec& spec() const { return spec_; }
  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] std::string id() const;
  [[nodiscard]] Link& link() const { return *link_; }

  // Returns a GET request with the worker's key.
  [[nodiscard]] UpstreamRequest request_for(std::string_view path,
                                            http::Headers headers = {}) const;

  // Returns the models that the worker last listed, even while it is down.
  [[nodiscard]] const std::vector<ListedModel>& models() const { return models_; }
  // Tells whether it answers, and lists no model.
  [[nodiscard]] bool is_empty() const { return is_empty_; }
  void note_models(const Fetch::Result& result);
  [[nodiscard]] bool serves(std::string_view model) const;
  [[nodiscard]] bool can_resume() const;
  [[nodiscard]] bool computes_as(const Worker& other) const;

  [[nodiscard]] Health health() const { return health_; }
  [[nodiscard]] const std::string& fault() const { return fault_; }
  [[nodiscard]] std::string_view status() const;
  [[nodiscard]] bool available(Clock::time_point now) const;
  [[nodiscard]] const Breaker& breaker() const { return breaker_; }

  // Requests report the worker's health through these.
  void note_bytes() { heard_ = Clock::now(); }
  void note_success() { breaker_.succeed(Clock::now()); }
  void note_doubt() { suspect_ = true; }
  void note_failure(const std::string& cause);

  [[nodiscard]] uint64_t requests() const { return requests_; }
  [[nodiscard]] uint64_t failures() const { return failures_; }
  [[nodiscard]] const prometheus::Histogram& durations() const { return durations_; }

  Intent intent = Intent::serve;
  int claims = 0;         // See WorkerRegistry::Claim.
  bool unpaired = false;  // This is a decode worker whose last request found no prefill worker.

 private:
  void tick();
  void fetch(std::string_view path, void (Worker::*then)(const Fetch::Result&));
  void on_health(const Fetch::Result& result);
  void poll_cached_prefixes();
  void on_cached_prefixes(const Fetch::Result& result);
  void pass_check();
  void fail_check(std::string_view path, const Fetch::Result& result);

  std::unique_ptr<Link> link_;
  WorkerSpec spec_;
  std::string url_;
  const HealthOptions& options_;
  const PolicyOptions& policy_;
  std::vector<ListedModel> models_;
  bool is_empty_ = false;
  Breaker breaker_;
  std::list<Attempt*> attempts_;

  Health health_ = Health::pending;
  std::string fault_;
  int passed_checks_ = 0;  // These two count consecutive checks.
  int failed_checks_ = 0;
  bool suspect_ = false;
  Clock::time_point heard_;
  Clock::time_point check_start_;
  Clock::time_point listed_;
  http::Timer timer_;
  std::optional<Fetch> check_;

  int polls_left_ = 0;
  bool may_publish_ = false;
  std::optional<Fetch> poll_;

  uint64_t requests_ = 0;
  uint64_t requests_at_check_ = 0;
  uint64_t failures_ = 0;
  prometheus::Histogram durations_;
};

}  // namespace tandem::gateway
