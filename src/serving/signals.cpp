#include "serving/signals.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/error.h"

namespace tandem::serving {
namespace {

std::atomic<int> stop_event = -1;  // This is never closed, as a signal may come at any time.
std::atomic<int> signalled = 0;

void on_signal(int number) {
  // A terminal that closes may send SIGHUP twice, so SIGHUP never counts as a second signal. The
  // process does not exit by raising the signal again, since PID 1 would ignore that.
  int none = 0;
  if (!signalled.compare_exchange_strong(none, number) && number != SIGHUP) ::_exit(128 + number);
  const int saved = errno;
  ::eventfd_write(stop_event, 1);
  errno = saved;
}

int open_stop_event() {
  stop_event = ::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
  const int copy = stop_event < 0 ? -1 : ::fcntl(stop_event, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) fail("cannot watch for signals: {}.", errno_text(errno));
  return copy;
}

void handle(int number, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(number, &action, nullptr);
}

}  // namespace

bool is_ignored(int signal) {
  struct sigaction action{};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

StopSignals::StopSignals(http::EventLoop& loop, std::function<void()> on_stop)
    : watch_(loop, open_stop_event(), [this, on_stop = std::move(on_stop)] {
        if (signalled != 0) {
          on_stop();
        } else {
          watch_.await_readable();
        }
      }) {
  watch_.await_readable();
  handle(SIGTERM, on_signal);
  handle(SIGINT, on_signal);
  if (!is_ignored(SIGHUP)) handle(SIGHUP, on_signal);
  handle(SIGPIPE, SIG_IGN);
  handle(SIGXFSZ, SIG_IGN);
}

int StopSignals::received() { return signalled; }

}  // namespace tandem::serving
