#pragma once

#include <functional>
#include <initializer_list>

#include "history/history.h"

namespace tandem::history {

// Past its limit, it forgets the documents that were used least recently.
std::unique_ptr<History> make_memory_history(uint64_t most_bytes);

// Its failures are Unavailable.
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
  // What differs between them.
  struct Dialect {
    const char* begin;        // A transaction that will write.
    const char* lock_schema;  // Keeps other servers from making the tables too.
    const char* serial_key;   // The type of a primary key that rises by itself.
  };

  virtual ~Database() = default;
  [[nodiscard]] virtual Dialect dialect() const = 0;
  // Lends a connection. If `use` throws, its open transaction is undone.
  virtual void with(const std::function<void(Connection&)>& use) = 0;
};

std::unique_ptr<Database> open_sqlite(const std::string& path);
std::unique_ptr<Database> open_postgres(const std::string& address);
std::unique_ptr<History> make_sql_history(std::unique_ptr<Database> database);

}  // namespace tandem::history
