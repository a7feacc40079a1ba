#pragma once

#include "history/database.h"
#include "history/retention.h"

namespace tandem::history {

// Past an owner's limit, it forgets the documents that this owner used least recently.
std::unique_ptr<History> make_memory_history(uint64_t bytes_per_owner);

std::unique_ptr<Database> open_sqlite(const std::string& path);
std::unique_ptr<Database> open_postgres(const std::string& address);
// A string without an = is the name of a data source.
std::unique_ptr<Database> open_odbc(const std::string& connection_string);
// An address that cannot be parsed counts as having a password.
bool postgres_address_has_password(const std::string& address);

// Only SQLite may have a `retention` that limits the size.
std::unique_ptr<History> make_sql_history(std::unique_ptr<Database> database,
                                          const Retention& retention);

}  // namespace tandem::history
