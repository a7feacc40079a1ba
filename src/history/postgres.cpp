#include <libpq-fe.h>
#include <poll.h>

#include <cerrno>
#include <chrono>

#include "history/backends.h"
#include "history/connection_pool.h"

namespace tandem::history {
namespace {

using Clock = std::chrono::steady_clock;

// The database cancels a statement itself, a little before we would take it to be down.
constexpr const char* kSetTimeout = "SET statement_timeout = '9s'";
constexpr std::chrono::seconds kPatience{10};

class PostgresConnection final : public PooledConnection {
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
  [[nodiscard]] bool is_stale() override { return wait(POLLIN, Clock::now()); }

  void begin() override { run("BEGIN", {}); }
  [[nodiscard]] int64_t changed_rows() const override { return changed_rows_; }

  Rows run(const std::string& sql, const Values& values) override {
    PGconn* const handle = handle_.get();
    std::vector<const char*> texts;
    for (const std::string& value : values) texts.push_back(value.c_str());
    if (PQsendQueryParams(handle, sql.c_str(), static_cast<int>(texts.size()), nullptr,
                          texts.data(), nullptr, nullptr, 0) == 0) {
      give_up();
    }
    Rows rows;
    const Clock::time_point deadline = Clock::now() + kPatience;
    while (const Result result = next_result(deadline)) {
      const ExecStatusType status = PQresultStatus(result.get());
      if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) fail_with(result.get());
      changed_rows_ = as_integer(PQcmdTuples(result.get()));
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

  [[noreturn]] void fail_with(const PGresult* result) const {
    const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    fail_with_state(state != nullptr ? state : "08000", cause());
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
  int64_t changed_rows_ = 0;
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
  return std::make_unique<ConnectionPool>(
      kPostgresDialect, [address] { return std::make_unique<PostgresConnection>(address); });
}

}  // namespace tandem::history
