#pragma once

#include <atomic>
#include <chrono>
#include <mutex>

#include "history/database.h"

namespace tandem::history {

// The database is up, and has refused or cancelled one statement.
class StatementFailed : public Unavailable {
 public:
  StatementFailed(const std::string& message, bool cancelled)
      : Unavailable(message), timed_out(cancelled) {}

  bool timed_out;
};

// Throws the error that an SQLSTATE stands for.
[[noreturn]] void fail_with_state(std::string_view state, const std::string& cause);

class PooledConnection : public Connection {
 public:
  [[nodiscard]] virtual bool is_stale() = 0;
};

// A database server, with as many connections as threads have used it at once.
class ConnectionPool final : public Database {
 public:
  using Connect = std::function<std::unique_ptr<PooledConnection>()>;

  ConnectionPool(const Dialect& dialect, Connect connect)
      : dialect_(dialect), connect_(std::move(connect)) {}

  [[nodiscard]] const Dialect& dialect() const override { return dialect_; }
  // After any failure the connection is closed, which undoes its transaction.
  void with(const std::function<void(Connection&)>& use) override;

 private:
  void rest(const Unavailable& error);
  std::unique_ptr<PooledConnection> take_idle();

  const Dialect& dialect_;
  Connect connect_;
  std::atomic<int> callers_ = 0;
  std::mutex mutex_;
  std::vector<std::unique_ptr<PooledConnection>> idle_;
  std::string fault_;
  std::chrono::steady_clock::time_point rests_until_;
};

}  // namespace tandem::history
