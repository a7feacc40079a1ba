#include "history/history.h"

#include "history/backends.h"

namespace tandem::history {
namespace {

constexpr std::string_view kSqlite = "sqlite:";

bool is_postgres(std::string_view address) {
  return address.starts_with("postgresql://") || address.starts_with("postgres://");
}

}  // namespace

void Options::check() const {
  if (address == "memory" || is_postgres(address)) return;
  if (address.starts_with(kSqlite) && address != kSqlite) return;
  // The value is not repeated, since it may hold a password.
  fail<UsageError>("--history takes memory, sqlite:PATH or postgresql://USER@HOST/DATABASE.");
}

std::unique_ptr<History> open(const Options& options) {
  options.check();
  const std::string& address = options.address;
  if (address == "memory") return make_memory_history(options.memory_bytes);
  try {
    return make_sql_history(is_postgres(address) ? open_postgres(address)
                                                 : open_sqlite(address.substr(kSqlite.size())));
  } catch (const Unavailable& error) {
    fail("cannot open the history: {}. Check --history, and the database.", error.what());
  }
}

}  // namespace tandem::history
