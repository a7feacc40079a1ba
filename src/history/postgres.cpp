#include <libpq-fe.h>
#include <poll.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <mutex>

#include "history/backends.h"

namespace tandem::history {
namespace {

using Clock = std::chrono::steady_clock;

// The database cancels a statement itself, a little before we would take it to be down.
constexpr const char* kSetTimeout = "SET statement_timeout = '9s'";
constexpr std::chrono::seconds kPatience{10};
// After an outage, calls fail at once for this long, so that no queue builds up behind timeouts.
constexpr std::chrono::seconds kRest{1};

// The database is up, and has refused or cancelled one statement.
class StatementFailed : public Unavailable {
 public:
  StatementFailed(const std::string& message, bool cancelled)
      : Unavailable(message), timed_out(cancelled) {}

  bool timed_out;
};

class PostgresConnection final : public Connection {
 public:
  explicit PostgresConnection(const std::string& address) {
    // The address comes last, so that it overrules the rest.
    const char* keys[]{"connect_timeout", "fallback_application_name", "client_encoding", "dbname",
                       nullptr};
    const char* values[]{"5", "tandem", "UTF8", address.c_str(), nullptr};
    handle_.reset(PQconnectdbParams(keys, values, 1));
    if (PQstatus(handle_.get()) != CONNECTION_OK || PQsetnonblocking(handle_.get(), 1) != 0)
      give_up();
    PQsetNoticeProcessor(handle_.get(), [](void* /*context*/, const char* /*notice*/) {}, nullptr);
    // A server that is killed in a transaction must not keep its locks.
    run("SET idle_in_transaction_session_timeout = '30s'", {});
    run(kSetTimeout, {});
  }

  // A database sends nothing to an idle connection, unless it is closing it.
  [[nodiscard]] bool is_stale() const { return wait(POLLIN, Clock::now()); }

  Rows run(const char* sql, std::initializer_list<std::string> values) override {
    PGconn* const handle = handle_.get();
    std::vector<const char*> texts;
    for (const std::string& value : values) texts.push_back(value.c_str());
    if (PQsendQueryParams(handle, sql, static_cast<int>(texts.size()), nullptr, texts.data(),
                          nullptr, nullptr, 0) == 0) {
      give_up();
    }
    Rows rows;
    const Clock::time_point deadline = Clock::now() + kPatience;
    while (const Result result = next_result(deadline)) {
      const ExecStatusType status = PQresultStatus(result.get());
      if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) fail_with(result.get());
      for (int row = 0; row < PQntuples(result.get()); ++row) {
        rows.emplace_back();
        for (int column = 0; column < PQnfields(result.get()); ++column) {
          rows.back().emplace_back(PQgetvalue(result.get(), row, column));
        }
      }
    }
    return rows;
  }

 private:
  using Result = std::unique_ptr<PGresult, void (*)(PGresult*)>;

  // Returns only the error's first line, since later ones may quote what users wrote.
  [[nodiscard]] std::string cause() const {
    const std::string_view message = PQerrorMessage(handle_.get());
    return printable(message.substr(0, message.find('\n')), 300);
  }

  [[noreturn]] void give_up() const { throw Unavailable(cause()); }

  // Sorts an error by its SQLSTATE. Classes 08 and 57P say that the connection or the server is
  // gone, and 22 and 54 that the values cannot be stored.
  [[noreturn]] void fail_with(const PGresult* result) const {
    const char* field = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const std::string_view state = field != nullptr ? field : "08000";
    if (state.starts_with("08") || state.starts_with("57P")) give_up();
    if (state.starts_with("22") || state.starts_with("54")) {
      fail<RequestError>(
          "The history's database cannot store this text (SQLSTATE {}). Change it, or set 'store' "
          "to false.",
          state);
    }
    throw StatementFailed(cause(), state == "57014");
  }

  [[nodiscard]] bool wait(int16_t events, Clock::time_point deadline) const {
    pollfd socket{PQsocket(handle_.get()), events, 0};
    for (;;) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
      const int ready = ::poll(&socket, 1, static_cast<int>(std::max<int64_t>(left.count(), 0)));
      if (ready >= 0 || errno != EINTR) return ready > 0;
    }
  }

  // libpq itself would wait for ever for a database that has frozen.
  Result next_result(Clock::time_point deadline) {
    PGconn* const handle = handle_.get();
    for (int unsent = 0; (unsent = PQflush(handle)) != 0 || PQisBusy(handle) != 0;) {
      if (unsent < 0) give_up();
      if (!wait(unsent > 0 ? POLLIN | POLLOUT : POLLIN, deadline)) {
        fail<Unavailable>("the database did not answer within {} s", kPatience.count());
      }
      if (PQconsumeInput(handle) == 0) give_up();
    }
    return {PQgetResult(handle), PQclear};
  }

  std::unique_ptr<PGconn, void (*)(PGconn*)> handle_{nullptr, PQfinish};
};

// The pool has as many connections as threads have used it at once.
class Postgres final : public Database {
 public:
  explicit Postgres(std::string address) : address_(std::move(address)) {}

  [[nodiscard]] Dialect dialect() const override {
    return {"BEGIN", "SELECT 1 WHERE to_regclass('tandem_schema') IS NOT NULL",
            "SELECT pg_advisory_xact_lock(hashtext('tandem_schema'))", "BIGSERIAL PRIMARY KEY",
            "SELECT json_array_elements_text($2::json)"};
  }

  // After any failure the connection is closed, which undoes its transaction.
  void with(const std::function<void(Connection&)>& use) override {
    std::unique_ptr<PostgresConnection> connection = take_idle();
    ++callers_;
    const std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)> leave(
        &callers_, [](std::atomic<int>* callers) { --*callers; });
    try {
      if (!connection) connection = std::make_unique<PostgresConnection>(address_);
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

 private:
  void rest(const Unavailable& error) {
    const std::lock_guard lock(mutex_);
    idle_.clear();
    fault_ = error.what();
    rests_until_ = Clock::now() + kRest;
  }

  std::unique_ptr<PostgresConnection> take_idle() {
    const std::lock_guard lock(mutex_);
    if (Clock::now() < rests_until_) throw Unavailable(fault_);
    std::unique_ptr<PostgresConnection> connection;
    for (; !connection && !idle_.empty(); idle_.pop_back()) {
      if (!idle_.back()->is_stale()) connection = std::move(idle_.back());
    }
    return connection;
  }

  std::string address_;
  std::atomic<int> callers_ = 0;
  std::mutex mutex_;
  std::vector<std::unique_ptr<PostgresConnection>> idle_;
  std::string fault_;
  Clock::time_point rests_until_;
};

}  // namespace

bool postgres_address_has_password(const std::string& address) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfoParse(address.c_str(), nullptr), PQconninfoFree);
  if (!options) return true;
  for (const PQconninfoOption* one = options.get(); one->keyword != nullptr; ++one) {
    // libpq marks with a star what a form should hide.
    if (one->val != nullptr && *one->dispchar == '*') return true;
  }
  return false;
}

std::unique_ptr<Database> open_postgres(const std::string& address) {
  PQconninfoOption* options = PQconninfoParse(address.c_str(), nullptr);
  // libpq's own message would repeat the address, and any password in it.
  if (options == nullptr) fail<Unavailable>("its address is malformed");
  PQconninfoFree(options);
  return std::make_unique<Postgres>(address);
}

}  // namespace tandem::history
