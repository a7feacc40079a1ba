#pragma once

#include <functional>
#include <vector>

#include "base/fair_share.h"
#include "gateway/options.h"

namespace tandem::gateway {

// Limits how many requests are under way and how many start in a second. The rest wait, and API
// keys take turns.
class Admission {
 public:
  // A pass holds a request's place, in the queue or among those under way, for as long as it
  // exists.
  class Pass {
   public:
    // Throws a StatusError if the queue is full. If it has to wait, `decided` is called later, with
    // whether it was admitted.
    Pass(Admission& admission, Share share, std::function<void(bool)> decided);
    ~Pass();
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

    [[nodiscard]] bool admitted() const { return admitted_; }

   private:
    friend class Admission;

    Admission& admission_;
    Share share_;
    std::function<void(bool)> decided_;
    Clock::time_point deadline_;
    bool waits_ = false;
    bool admitted_ = false;
  };

  // `options` must outlive this, and may change.
  Admission(http::EventLoop& loop, const AdmissionOptions& options);

  [[nodiscard]] int running() const { return running_; }
  [[nodiscard]] int waiting() const { return static_cast<int>(waiting_.total()); }
  // Admits what the options now allow.
  void look_soon() { timer_.set({}); }

 private:
  [[nodiscard]] bool has_capacity() const;
  bool try_to_admit();
  void serve_queue();
  void decide(Pass& pass, bool admitted);

  const AdmissionOptions& options_;
  int running_ = 0;
  // The rate allows this many starts now. The cap is one second's worth, or 1 if that is more.
  double credit_ = 0;
  Clock::time_point credited_;
  // Those under way are here too, since they count against their key's turns.
  std::vector<Pass*> passes_;
  FairPlaces waiting_;
  http::Timer timer_;
};

}  // namespace tandem::gateway
