#pragma once

#include <functional>
#include <list>

#include "gateway/options.h"

namespace tandem::gateway {

// Limits how many requests are under way and how many start in a second. The rest wait in turn.
class Admission {
 public:
  // A request's place, in the queue or among those under way, for as long as it exists.
  class Pass {
   public:
    // Throws a StatusError if the queue is full. If it has to wait, `decided` is called later, with
    // whether it was admitted.
    Pass(Admission& admission, std::function<void(bool)> decided);
    ~Pass();
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

    [[nodiscard]] bool admitted() const { return admitted_; }

   private:
    friend class Admission;

    Admission& admission_;
    std::function<void(bool)> decided_;
    Clock::time_point deadline_;
    std::optional<std::list<Pass*>::iterator> place_;
    bool admitted_ = false;
  };

  Admission(http::EventLoop& loop, const AdmissionOptions& options);

  [[nodiscard]] int running() const { return running_; }
  [[nodiscard]] int waiting() const { return static_cast<int>(queue_.size()); }

 private:
  [[nodiscard]] bool has_room() const;
  bool try_to_admit();
  void serve_queue();

  AdmissionOptions options_;
  int running_ = 0;
  double credit_ = 0;  // Starts that the rate allows now: at most a second's, but at least one.
  Clock::time_point credited_;
  std::list<Pass*> queue_;
  http::Timer timer_;
};

}  // namespace tandem::gateway
