#include "history/connection_pool.h"

namespace tandem::history {
namespace {

// After an outage, calls fail at once for this long, so that no queue builds up behind timeouts.
constexpr std::chrono::seconds kRest{1};

}  // namespace

// Classes 08 and 57P say that the connection or the server is gone, and 22 and 54 that the values
// cannot be stored.
void fail_with_state(std::string_view state, const std::string& cause) {
  if (state.starts_with("08") || state.starts_with("57P")) throw Unavailable(cause);
  if (state.starts_with("22") || state.starts_with("54")) {
    fail<RequestError>(
        "The history's database cannot store this text (SQLSTATE {}). Change it, or set 'store' "
        "to false.",
        state);
  }
  throw StatementFailed(cause, state == "57014" || state == "70100" || state == "HYT00");
}

void ConnectionPool::with(const std::function<void(Connection&)>& use) {
  std::unique_ptr<PooledConnection> connection;
  while ((connection = take_idle()) && connection->is_stale()) {
  }
  ++callers_;
  const std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)> leave(
      &callers_, [](std::atomic<int>* callers) { --*callers; });
  try {
    if (!connection) connection = connect_();
    use(*connection);
  } catch (const StatementFailed& error) {
    // With every thread waiting, the database is as good as down.
    if (error.timed_out && callers_ >= kDatabaseThreads) rest(error);
    throw;
  } catch (const Unavailable& error) {
    rest(error);
    throw;
  }
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(connection));
}

void ConnectionPool::rest(const Unavailable& error) {
  std::vector<std::unique_ptr<PooledConnection>> closed;  // They close after the unlock.
  const std::lock_guard lock(mutex_);
  closed.swap(idle_);
  fault_ = error.what();
  rests_until_ = std::chrono::steady_clock::now() + kRest;
}

std::unique_ptr<PooledConnection> ConnectionPool::take_idle() {
  const std::lock_guard lock(mutex_);
  if (std::chrono::steady_clock::now() < rests_until_) throw Unavailable(fault_);
  if (idle_.empty()) return nullptr;
  std::unique_ptr<PooledConnection> connection = std::move(idle_.back());
  idle_.pop_back();
  return connection;
}

}  // namespace tandem::history
