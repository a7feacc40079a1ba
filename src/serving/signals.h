#pragma once

#include <functional>

#include "http/event_loop.h"

namespace tandem::serving {

// Tells whether the process ignores a signal, as nohup makes it ignore SIGHUP.
bool is_ignored(int signal);

// Takes over the process's signals, for good; there may be only one. The first SIGTERM, SIGINT or
// SIGHUP calls back on the loop, though a SIGHUP that was ignored stays so. A later SIGTERM or
// SIGINT ends the process at once, whatever it is doing. SIGPIPE and SIGXFSZ are ignored, so that
// the write which caused them fails instead.
class StopSignals {
 public:
  StopSignals(http::EventLoop& loop, std::function<void()> on_stop);

  // Returns the first signal's number, or 0.
  static int received();

 private:
  http::Watch watch_;
};

}  // namespace tandem::serving
