#pragma once

#include <charconv>
#include <functional>
#include <initializer_list>

#include "history/history.h"

namespace tandem::history {

// A connection throws Unavailable, or a RequestError if the database refuses the values.
class Connection {
 public:
  using Rows = std::vector<std::vector<std::string>>;

  virtual ~Connection() = default;
  // `sql` calls the values $1, $2 and so on, which first appear in that order.
  virtual Rows run(const char* sql, std::initializer_list<std::string> values) = 0;
  Rows run(const char* sql) { return run(sql, {}); }
};

class Database {
 public:
  // A dialect has the SQL that differs between databases.
  struct Dialect {
    const char* begin;        // Begins a transaction that will write.
    const char* find_schema;  // Gives a row if the tables are there.
    const char* lock_schema;  // Keeps other servers from making the tables too.
    const char* serial_key;   // This is the type of an auto-incrementing primary key.
    const char* list;         // Gives a row for each string of the JSON list in $2.
  };

  virtual ~Database() = default;
  [[nodiscard]] virtual Dialect dialect() const = 0;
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
