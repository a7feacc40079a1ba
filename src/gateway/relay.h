#pragma once

#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "frontend/caller.h"
#include "gateway/admission.h"
#include "gateway/journal.h"
#include "gateway/pool.h"

namespace tandem::gateway {

// What all requests share. It must outlive them.
struct RelayHost {
  http::EventLoop& loop;
  const GatewayOptions& options;
  Pool& pool;
  Admission admission{loop, options.admission};
  std::minstd_rand jitter{std::random_device()()};
  uint64_t retries = 0;
  uint64_t resumes = 0;  // Times that a stream went on in mid-reply.
};

// Carries one request to a worker and its response back, over as many workers as it takes.
class Relay final : public frontend::Task,
                    public std::enable_shared_from_this<Relay>,
                    private Link::Listener {
 public:
  static constexpr size_t kMostReplyBytes = size_t{256} << 20;

  static void start(RelayHost& host, frontend::Caller& caller, frontend::BodyPtr body);

  Relay(RelayHost& host, frontend::Caller& caller, frontend::BodyPtr body);

  void on_drained() override;
  std::string heartbeat() override;
  std::string failure(const std::string& error_body) override;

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
    caller_.guarded(action);
  }

  void on_admission(bool admitted);
  void attempt();
  [[nodiscard]] Pool::WorkerPtr choose_worker();
  void choose_prefill_worker(Worker& decoder);
  [[nodiscard]] Affinity affinity() const;
  [[nodiscard]] Errand errand_for(const Worker& worker);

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
  frontend::Caller& caller_;
  frontend::BodyPtr body_;
  frontend::RequestSummary summary_;  // Points into the body.
  std::vector<uint64_t> prompt_keys_;
  bool is_salted_ = false;  // The summary has the salt of the client's key, for the worker.
  std::string model_;
  std::optional<uint64_t> target_;  // The worker that the client insists on.
  std::optional<Admission::Pass> pass_;
  std::optional<Pool::Claim> claim_;  // While it is in the queue.
  http::Timer deadline_;
  http::Timer pause_;
  Journal journal_;
  std::vector<uint64_t> erred_;  // The workers that have answered it with 500 or 504.

  // Since the client last got an event.
  std::vector<uint64_t> tried_;
  std::vector<uint64_t> ruled_out_;
  int failed_attempts_ = 0;
  int pauses_ = 0;
  std::optional<Clock::time_point> broken_since_;
  std::string cause_;

  // Of the latest attempt.
  std::optional<Worker::Visit> visit_;
  std::optional<Worker::Visit> prefill_visit_;  // Until the first event.
  std::unique_ptr<Link::Call> transfer_;
  Reply reply_;
  bool gets_events_ = false;
  bool ends_at_close_ = false;
  bool may_split_ = true;
  int attempts_ = 0;
};

}  // namespace tandem::gateway
