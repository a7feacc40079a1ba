#include "serving/signals.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <utility>

#include "base/error.h"

namespace tandem::serving {
namespace {

std::atomic<int> signal_event = -1;  // This is never closed, as a signal may come at any time.
std::atomic<int> signalled = 0;
std::atomic<bool> hung_up = false;
std::atomic<bool> kernel_hung_up = false;
bool under_nohup = false;

void on_signal(int number, siginfo_t* info, void* /*context*/) {
  if (number == SIGHUP) {
    if (info->si_code == SI_KERNEL) kernel_hung_up = true;
    hung_up = true;
  } else if (int none = 0; !signalled.compare_exchange_strong(none, number)) {
    ::_exit(128 + number);  // PID 1 would ignore the signal if it were raised again.
  }
  const int saved = errno;
  ::eventfd_write(signal_event, 1);
  errno = saved;
}

int open_signal_event() {
  signal_event = ::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
  const int copy = signal_event < 0 ? -1 : ::fcntl(signal_event, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) fail("cannot watch for signals: {}.", errno_text(errno));
  return copy;
}

// A process loses its controlling terminal when that closes.
bool has_terminal() {
  const int terminal = ::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (terminal < 0) return errno == EMFILE;
  ::close(terminal);
  return true;
}

}  // namespace

bool is_ignored(int signal) {
  struct sigaction action{};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

Signals::Signals(http::EventLoop& loop, std::function<void()> on_stop,
                 std::function<void()> on_reload)
    : on_stop_(std::move(on_stop)),
      on_reload_(std::move(on_reload)),
      had_terminal_(has_terminal()),
      watch_(loop, open_signal_event(), [this] { look(); }) {
  watch_.await_readable();
  under_nohup = is_ignored(SIGHUP);
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) ::sigaction(number, &action, nullptr);
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
}

void Signals::look() {
  eventfd_t count = 0;
  ::eventfd_read(watch_.descriptor(), &count);
  const bool is_hangup = hung_up.exchange(false);
  const bool lost_terminal =
      is_hangup && (kernel_hung_up.exchange(false) || (had_terminal_ && !has_terminal()));
  if (int none = 0; lost_terminal && !under_nohup) signalled.compare_exchange_strong(none, SIGHUP);
  if (signalled != 0) {
    on_stop_();
    return;
  }
  watch_.await_readable();
  // Under nohup, a terminal that closes reloads too, since a later SIGHUP looks the same.
  if (is_hangup) on_reload_();
}

int Signals::received() { return signalled; }

bool Signals::is_under_nohup() { return under_nohup; }

}  // namespace tandem::serving
