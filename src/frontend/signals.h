#pragma once

#include <functional>

#include "http/event_loop.h"

namespace tandem::frontend {

// Takes over the process's signals, for good; there may be only one. The first SIGTERM or SIGINT
// calls back on the loop. A second ends the process at once, whatever it is doing. SIGPIPE and
// SIGXFSZ are ignored, so that the write which caused them fails instead.
class StopSignals {
 public:
  StopSignals(http::EventLoop& loop, std::function<void()> on_stop);

  // The first signal's number, or 0.
  static int received();

 private:
  http::Watch watch_;
};

}  // namespace tandem::frontend
