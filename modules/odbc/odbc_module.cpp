#include "odbc_module.h"

#include <sql.h>
#include <sqlext.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <boost/locale/encoding_utf.hpp>
#include <cstring>
#include <memory>

namespace {

using boost::locale::conv::utf_to_utf;

constexpr uintptr_t kLoginSeconds = 5;
constexpr uintptr_t kStatementSeconds = 9;
constexpr size_t kMostShortBytes = 1000;

template <SQLSMALLINT kType>
struct Handle {
  explicit Handle(SQLHANDLE parent) { SQLAllocHandle(kType, parent, &value); }
  ~Handle() { SQLFreeHandle(kType, value); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  SQLHANDLE value = nullptr;
};

// ODBC passes a number in place of a pointer.
SQLPOINTER as_pointer(uintptr_t number) {
  return reinterpret_cast<SQLPOINTER>(number);  // NOLINT(performance-no-int-to-ptr)
}

// It also declares its input as mutable.
SQLCHAR* as_input(const std::string& text) {
  return reinterpret_cast<SQLCHAR*>(const_cast<char*>(text.c_str()));
}

SQLHANDLE as_version_3(SQLHANDLE environment) {
  SQLSetEnvAttr(environment, SQL_ATTR_ODBC_VERSION, as_pointer(SQL_OV_ODBC3), 0);
  return environment;
}

class Link final : public TandemOdbc {
 public:
  ~Link() override {
    SQLEndTran(SQL_HANDLE_DBC, link_.value, SQL_ROLLBACK);
    SQLDisconnect(link_.value);
  }

  bool connect(const std::string& connection_string) override {
    std::string whole = connection_string;
    if (whole.starts_with("DBQ=") && ::strcasestr(whole.c_str(), ";DRIVER=") == nullptr) {
      const std::string driver = find_oracle_driver();
      if (driver.empty()) {
        fault_ = {"IM002", "no driver in odbcinst.ini has Oracle in its name"};
        return false;
      }
      whole.insert(0, "DRIVER={" + driver + "};");
    }
    set(SQL_ATTR_LOGIN_TIMEOUT, kLoginSeconds);
    // A transaction reads a row after it has waited for its lock, so it must see the latest commit.
    return check(SQLDriverConnect(link_.value, nullptr, as_input(whole), SQL_NTS, nullptr, 0,
                                  nullptr, SQL_DRIVER_NOPROMPT),
                 link_) &&
           check(set(SQL_ATTR_TXN_ISOLATION, SQL_TXN_READ_COMMITTED), link_);
  }

  bool run(const std::string& sql, const Row& values, std::vector<Row>& rows) override {
    const Statement statement(link_.value);
    SQLSetStmtAttr(statement.value, SQL_ATTR_QUERY_TIMEOUT, as_pointer(kStatementSeconds), 0);
    std::vector<Parameter> parameters(values.size());
    for (size_t index = 0; index < values.size(); ++index) {
      if (!check(bind(statement, index, values[index], parameters[index]), statement)) return false;
    }
    SQLSMALLINT columns = 0;
    changed_rows_ = 0;
    const SQLRETURN result = SQLExecDirect(statement.value, as_input(sql), SQL_NTS);
    if (result == SQL_NO_DATA) return true;
    if (!check(result, statement) || !check(SQLNumResultCols(statement.value, &columns), statement))
      return false;
    if (columns == 0) return check(SQLRowCount(statement.value, &changed_rows_), statement);
    for (SQLRETURN next = 0; (next = SQLFetch(statement.value)) != SQL_NO_DATA;) {
      if (!check(next, statement)) return false;
      Row& row = rows.emplace_back(columns);
      for (size_t column = 0; column < row.size(); ++column) {
        if (!read(statement, column, row[column])) return false;
      }
    }
    return true;
  }

  bool begin() override { return check(set(SQL_ATTR_AUTOCOMMIT, SQL_AUTOCOMMIT_OFF), link_); }

  bool end(bool commits) override {
    return check(SQLEndTran(SQL_HANDLE_DBC, link_.value, commits ? SQL_COMMIT : SQL_ROLLBACK),
                 link_) &&
           check(set(SQL_ATTR_AUTOCOMMIT, SQL_AUTOCOMMIT_ON), link_);
  }

  [[nodiscard]] const Fault& fault() const override { return fault_; }
  [[nodiscard]] int64_t changed_rows() const override { return changed_rows_; }

  [[nodiscard]] std::string product() const override {
    std::array<char, 128> name{};
    SQLGetInfo(link_.value, SQL_DBMS_NAME, name.data(), name.size() - 1, nullptr);
    return name.data();
  }

 private:
  using Statement = Handle<SQL_HANDLE_STMT>;

  // The driver reads this when the statement runs.
  struct Parameter {
    std::u16string wide;
    SQLLEN bytes = 0;
  };

  SQLRETURN set(SQLINTEGER attribute, uintptr_t value) const {
    return SQLSetConnectAttr(link_.value, attribute, as_pointer(value), 0);
  }

  template <SQLSMALLINT kType>
  bool check(SQLRETURN result, const Handle<kType>& handle) {
    if (SQL_SUCCEEDED(result)) return true;
    std::array<SQLCHAR, 6> state{};
    std::array<SQLCHAR, 1024> message{};
    SQLINTEGER number = 0;
    SQLSMALLINT length = 0;
    SQLGetDiagRec(kType, handle.value, 1, state.data(), &number, message.data(), message.size() - 1,
                  &length);
    fault_ = {reinterpret_cast<const char*>(state.data()),
              reinterpret_cast<const char*>(message.data())};
    return false;
  }

  [[nodiscard]] std::string find_oracle_driver() const {
    std::array<SQLCHAR, 256> name{};
    std::array<SQLCHAR, 1024> attributes{};
    SQLSMALLINT length = 0;
    for (SQLUSMALLINT direction = SQL_FETCH_FIRST;
         SQL_SUCCEEDED(SQLDrivers(environment_.value, direction, name.data(), name.size(), &length,
                                  attributes.data(), attributes.size(), &length));
         direction = SQL_FETCH_NEXT) {
      const char* text = reinterpret_cast<const char*>(name.data());
      if (::strcasestr(text, "oracle") != nullptr) return text;
    }
    return "";
  }

  // Ids and numbers go as plain text, which their indexes can use. Bodies go as UTF-16, the one
  // encoding that every driver agrees on.
  static SQLRETURN bind(const Statement& statement, size_t index, const std::string& value,
                        Parameter& parameter) {
    const auto number = static_cast<SQLUSMALLINT>(index + 1);
    if (value.size() <= kMostShortBytes &&
        std::ranges::all_of(value, [](unsigned char byte) { return byte < 128; })) {
      parameter.bytes = std::ssize(value);
      return SQLBindParameter(statement.value, number, SQL_PARAM_INPUT, SQL_C_CHAR, SQL_VARCHAR,
                              kMostShortBytes, 0, as_input(value), parameter.bytes,
                              &parameter.bytes);
    }
    parameter.wide = utf_to_utf<char16_t>(value);
    parameter.bytes = 2 * std::ssize(parameter.wide);
    return SQLBindParameter(statement.value, number, SQL_PARAM_INPUT, SQL_C_WCHAR, SQL_WLONGVARCHAR,
                            parameter.wide.size(), 0, parameter.wide.data(), parameter.bytes,
                            &parameter.bytes);
  }

  bool read(const Statement& statement, size_t column, std::string& text) {
    std::u16string wide;
    std::u16string part(32 << 10, u'\0');
    while (true) {
      SQLLEN bytes_left = 0;
      const SQLRETURN result =
          SQLGetData(statement.value, static_cast<SQLUSMALLINT>(column + 1), SQL_C_WCHAR,
                     part.data(), 2 * std::ssize(part), &bytes_left);
      if (result == SQL_NO_DATA || bytes_left == SQL_NULL_DATA) break;
      if (!check(result, statement)) return false;
      // JSON has no zero, and the driver ends each part with one.
      wide.append(part, 0, part.find(u'\0'));
      if (result == SQL_SUCCESS) break;
    }
    text = utf_to_utf<char>(wide);
    return true;
  }

  Handle<SQL_HANDLE_ENV> environment_{nullptr};
  Handle<SQL_HANDLE_DBC> link_{as_version_3(environment_.value)};
  Fault fault_;
  SQLLEN changed_rows_ = 0;
};

}  // namespace

TandemOdbc* tandem_open_odbc() { return new Link(); }
