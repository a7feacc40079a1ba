#include "runtime/exec/device_lock.h"

#include <exception>

#include "base/error.h"

namespace tandem {

DeviceLock::DeviceLock(const Pack& pack)
    : pack_(pack), exceptions_at_start_(std::uncaught_exceptions()) {
  // The mutex is not a member of Pack, since a library that is loaded twice still has one queue.
  static std::mutex queue;
  if (!pack.on_cpu()) lock_ = std::unique_lock(queue);
}

DeviceLock::~DeviceLock() {
  if (std::uncaught_exceptions() == exceptions_at_start_) return;
  try {
    wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error propagates.
  }
}

void DeviceLock::begin(const tandem_step& step) {
  if (!pack_.on_cpu()) pack_.call("begin a step", pack_.api().begin_step, &step);
}

}  // namespace tandem
