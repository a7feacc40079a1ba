#include <regex>

#include "history/backends.h"
#include "history/connection_pool.h"
#include "odbc/odbc_module.h"
#include "runtime/packs/optional_module.h"

namespace tandem::history {
namespace {

auto* odbc_opener() {
  return load_optional_module<decltype(tandem_open_odbc)>("libtandem-odbc.so", "tandem_open_odbc",
                                                          "use ODBC", "unixODBC");
}

// An error's later lines may quote what users wrote.
std::string first_line(const std::string& message) { return message.substr(0, message.find('\n')); }

class OdbcConnection final : public PooledConnection {
 public:
  OdbcConnection(decltype(&tandem_open_odbc) open, const std::string& connection_string)
      : link_(open()) {
    if (link_->connect(connection_string)) return;
    // After a slip in the string, the driver's name runs on into the password.
    static const std::regex kPassword("(pwd|password) *=.*", std::regex::icase);
    const auto& [state, message] = link_->fault();
    const bool lacks_driver = state.starts_with("IM") || state == "01000";
    fail<Unavailable>(
        "{}{}", printable(std::regex_replace(first_line(message), kPassword, "$1=..."), 300),
        lacks_driver ? ". 'odbcinst -q -d' lists the drivers, and '-q -s' the data sources" : "");
  }

  [[nodiscard]] std::string product() const { return link_->product(); }
  [[nodiscard]] int64_t changed_rows() const override { return link_->changed_rows(); }
  void begin() override { check(link_->begin()); }
  void end(bool commits) override { check(link_->end(commits)); }

  // A driver learns that its server has gone only when a statement fails.
  [[nodiscard]] bool is_stale() override {
    Rows rows;
    return !link_->run("SELECT version FROM tandem_schema", {}, rows);
  }

  Rows run(const std::string& sql, const Values& values) override {
    static const std::regex kPlaceholder(R"(\$\d+)");
    Rows rows;
    check(link_->run(std::regex_replace(sql, kPlaceholder, "?"), values, rows));
    return rows;
  }

 private:
  void check(bool succeeded) const {
    if (succeeded) return;
    const auto& [state, message] = link_->fault();
    fail_with_state(state, printable(first_line(message), 300));
  }

  std::unique_ptr<TandemOdbc> link_;
};

const Dialect& dialect_of(const std::string& product) {
  if (product == "MySQL") return kMariaDbDialect;
  for (const Dialect* known :
       {&kPostgresDialect, &kMariaDbDialect, &kOracleDialect, &kSqlServerDialect}) {
    if (product.starts_with(known->name)) return *known;
  }
  fail<Unavailable>("it is {}, and not Oracle, SQL Server, PostgreSQL or MariaDB",
                    printable(product));
}

}  // namespace

std::unique_ptr<Database> open_odbc(const std::string& connection_string) {
  const auto connect = [open = odbc_opener(),
                        whole = connection_string.find('=') == std::string::npos
                                    ? "DSN=" + connection_string
                                    : connection_string] {
    return std::make_unique<OdbcConnection>(open, whole);
  };
  return std::make_unique<ConnectionPool>(dialect_of(connect()->product()), connect);
}

}  // namespace tandem::history
