#pragma once

#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "gateway/relay/meter.h"
#include "gateway/relay/resume_log.h"
#include "gateway/routing/admission.h"
#include "gateway/routing/worker_registry.h"
#include "serving/response_sink.h"

namespace tandem::gateway {

// The host has what all relays share. It must outlive them.
struct RelayHost {
  http::EventLoop& loop;
  const GatewayOptions& options;
  WorkerRegistry& registry;
  Admission admission{loop, options.admission};
  std::minstd_rand jitter{std::random_device()()};
  uint64_t retries = 0;
  uint64_t resumes = 0;  // This counts the streams that were resumed in mid-reply.
  std::map<std::string, ModelMetrics> models{};
};

// Carries one request to a worker and its response back, over as many workers as it takes.
class Relay final : public serving::Task,
                    public std::enable_shared_from_this<Relay>,
                    private Link::Listener {
 public:
  static constexpr size_t kMostReplyBytes = size_t{256} << 20;

  static void start(RelayHost& host, const api::Endpoint& endpoint, serving::ResponseSink& sink,
                    serving::BodyPtr body);

  Relay(RelayHost& host, const api::Endpoint& endpoint, serving::ResponseSink& sink,
        serving::BodyPtr body);

  void on_drained() override;
  std::string heartbeat() override;
  std::string failure(const http::StatusError& error) override;

 private:
  // A worker's response, other than a stream.
  struct Reply {
    int status = 0;
    std::string content_type;
    std::string retry_after;
    std::string body;
  };

  template <class Action>
  void run(const Action& action) {
    const auto self = shared_from_this();
    sink_.guarded([&] {
      try {
        action();
      } catch (const std::exception&) {
        if (meter_) meter_->fail();
        throw;
      }
    });
  }

  void on_admission(bool admitted);
  void start_attempt();
  [[nodiscard]] WorkerRegistry::WorkerPtr choose_worker();
  void choose_prefill_worker(Worker& decoder);
  [[nodiscard]] Affinity affinity() const;
  [[nodiscard]] UpstreamRequest upstream_request_for(const Worker& worker);

  void on_head(const http::Response& response) override;
  void on_data(std::string_view bytes) override;
  void on_done() override;
  void on_failure(const std::string& cause) override;

  void pass_events(std::string_view bytes);
  void judge_reply();
  void blame_worker(const std::string& cause);
  void try_again(const std::string& cause);
  void finish();
  void give_up();
  void send_reply();

  RelayHost& host_;
  const api::Endpoint& endpoint_;
  serving::ResponseSink& sink_;
  serving::BodyPtr body_;
  api::RequestSummary summary_;  // This points into the body.
  std::vector<uint64_t> prompt_keys_;
  bool is_salted_ = false;  // The summary has the tenant's salt, which is sent to the worker.
  std::string model_;
  std::optional<Meter> meter_;
  std::optional<uint64_t> target_;  // The client insists on this worker.
  std::optional<Admission::Pass> pass_;
  std::optional<WorkerRegistry::Claim> claim_;  // This is held while the request is in the queue.
  http::Timer deadline_;
  http::Timer pause_;
  ResumeLog resume_log_;
  std::vector<uint64_t> erred_;  // These workers have answered with 500 or 504.

  // These members cover the time since the client last got an event.
  std::vector<uint64_t> tried_;
  std::vector<uint64_t> ruled_out_;
  int failed_attempts_ = 0;
  int pauses_ = 0;
  std::optional<Clock::time_point> broken_since_;
  std::string cause_;

  // These members describe the latest attempt.
  std::optional<Worker::Attempt> attempt_;
  std::optional<Worker::Attempt> prefill_attempt_;  // This is held until the first event.
  std::unique_ptr<Link::Call> transfer_;
  Reply reply_;
  bool gets_events_ = false;
  bool ends_at_close_ = false;
  bool may_split_ = true;
  int attempt_count_ = 0;
};

}  // namespace tandem::gateway
