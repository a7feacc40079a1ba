#pragma once

#include <functional>

#include "http/event_loop.h"

namespace tandem::serving {

// Tells whether the process ignores a signal, as nohup makes it ignore SIGHUP.
bool is_ignored(int signal);

// Takes over the process's signals, for good; there may be only one. Its callbacks run on the loop.
//
// The first SIGTERM or SIGINT asks to stop, and a later one ends the process at once, whatever it
// is doing. SIGHUP asks to reload, unless it says that the terminal has closed: that asks to stop,
// except under nohup. SIGPIPE and SIGXFSZ are ignored, so that the write which caused them fails
// instead.
class Signals {
 public:
  Signals(http::EventLoop& loop, std::function<void()> on_stop, std::function<void()> on_reload);

  // Returns the number of the signal that asked to stop, or 0.
  static int received();
  // Tells whether SIGHUP was ignored before this took it over.
  static bool is_under_nohup();

 private:
  void look();

  std::function<void()> on_stop_;
  std::function<void()> on_reload_;
  bool had_terminal_;
  http::Watch watch_;
};

}  // namespace tandem::serving
