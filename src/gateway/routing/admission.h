#pragma once

#include <functional>
#include <list>

#include "gateway/options.h"

namespace tandem::gateway {

// Limits how many requests are under way and how many start in a second. The rest wait in turn.
class Admission {
 public:
  // A pass holds a request's place, in the queue or among those under way, for as long as it
  // exists.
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
  [[nodiscard]] bool has_capacity() const;
  bool try_to_admit();
  void serve_queue();

  AdmissionOptions options_;
  int running_ = 0;
  // The rate allows this many starts now. The cap is one second's worth, or 1 if that is more.
  double credit_ = 0;
  Clock::time_point credited_;
  std::list<Pass*> queue_;
  http::Timer timer_;
};

}  // namespace tandem::gateway
