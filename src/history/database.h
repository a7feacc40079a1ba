#pragma once

#include <charconv>
#include <functional>

#include "history/dialect.h"
#include "history/history.h"

namespace tandem::history {

// A connection throws Unavailable, or a RequestError if the database refuses the values.
class Connection {
 public:
  using Rows = std::vector<std::vector<std::string>>;

  using Values = std::vector<std::string>;

  virtual ~Connection() = default;
  // `sql` calls the values $1, $2 and so on, which first appear in that order. Through ODBC, each
  // appears once.
  virtual Rows run(const std::string& sql, const Values& values) = 0;
  Rows run(const std::string& sql) { return run(sql, {}); }
  // Returns how many rows the last statement deleted.
  [[nodiscard]] virtual int64_t changed_rows() const = 0;

  // Begins a transaction that will write.
  virtual void begin() = 0;
  virtual void end(bool commits) { run(commits ? "COMMIT" : "ROLLBACK"); }
};

class Database {
 public:
  virtual ~Database() = default;
  [[nodiscard]] virtual const Dialect& dialect() const = 0;
  // Lends a connection. If `use` throws, its open transaction is undone. `use` may be called again
  // if it met another process's lock.
  virtual void with(const std::function<void(Connection&)>& use) = 0;
};

inline int64_t as_integer(const std::string& column) {
  int64_t value = 0;
  std::from_chars(column.data(), column.data() + column.size(), value);
  return value;
}

}  // namespace tandem::history
