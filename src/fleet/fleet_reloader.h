#pragma once

#include <deque>
#include <functional>

#include "base/log_record.h"
#include "fleet/control_socket.h"
#include "fleet/supervisor.h"
#include "gateway/gateway.h"
#include "serving/work_queue.h"

namespace tandem::fleet {

// A fleet file that has been checked, with its models fetched and sized.
struct Reading {
  Fleet fleet;
  gateway::GatewayOptions gateway;
  log::Options log;
};

// Applies the fleet file again while the fleet runs, one request after another. A change that fails
// leaves the fleet as it was.
class FleetReloader {
 public:
  // `read` runs on another thread, since it may download models. The rest must outlive this.
  FleetReloader(http::EventLoop& loop, Supervisor& supervisor, gateway::Gateway& gateway,
                std::function<Reading()> read);

  // With a program, every worker is replaced by one that runs it. `reply` may be empty.
  void request(std::optional<std::string> program, ControlSocket::Reply reply);

  // Reading cannot be interrupted, and destroying this waits for it.
  [[nodiscard]] bool is_reading() const { return stage_ == Stage::reading; }

 private:
  enum class Stage : uint8_t { idle, reading, applying };
  struct Request {
    std::optional<std::string> program;
    ControlSocket::Reply reply;
  };

  void advance();
  void read();
  void apply(Reading reading);
  void conclude(const std::optional<std::string>& fault);

  http::EventLoop& loop_;
  Supervisor& supervisor_;
  gateway::Gateway& gateway_;
  std::function<Reading()> read_;
  std::deque<Request> requests_;  // The first is under way.
  std::optional<Reading> reading_;
  Stage stage_ = Stage::idle;
  int rolls_ = 0;
  http::Timer timer_;
  serving::WorkQueue thread_{1, 1};
};

}  // namespace tandem::fleet
