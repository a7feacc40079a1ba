#include "history/history.h"

#include <cstdlib>
#include <filesystem>
#include <regex>

#include "base/environment.h"
#include "base/files.h"
#include "history/backends.h"

namespace tandem::history {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSqlite = "sqlite:";
constexpr std::string_view kOdbc = "odbc:";
constexpr uint64_t kUsualMemoryBytes = uint64_t{256} << 20;
constexpr uint64_t kUsualFileBytes = uint64_t{1} << 30;
constexpr std::chrono::days kResponseLifetime{30};

bool is_postgres(std::string_view address) {
  return address.starts_with("postgresql://") || address.starts_with("postgres://");
}

// Follows the XDG base directory rules. A home that does not exist is not made.
std::optional<fs::path> state_folder() {
  fs::path named = environment("XDG_STATE_HOME").value_or("");
  if (named.is_absolute()) return named;
  const fs::path home = environment("HOME").value_or("");
  std::error_code absent;
  if (home.is_absolute() && fs::is_directory(home, absent)) return home / ".local/state";
  return std::nullopt;
}

// Returns nothing if there is no folder that can be written to.
std::optional<fs::path> default_file(const Options& options) {
  const std::optional<fs::path> state = state_folder();
  if (!state) return std::nullopt;
  const fs::path folder = *state / "tandem";
  if (make_writable_folder(folder)) return std::nullopt;
  std::error_code not_ours;
  fs::permissions(folder, fs::perms::owner_all, not_ours);
  std::string host = options.host;
  std::erase_if(host, [](char c) { return c == '[' || c == ']' || c == '/'; });
  return folder / fmt::format("history-{}-{}.sqlite", host, options.port);
}

OpenHistory in_memory(const Options& options, std::string_view reason) {
  return {make_memory_history(options.bytes_per_owner.value_or(kUsualMemoryBytes)), true,
          fmt::format("the history is in memory, and ends with this process{}", reason)};
}

OpenHistory in_file(const fs::path& file, const Retention& retention) {
  const std::string name = printable(file.string(), 1000);
  try {
    return {make_sql_history(open_sqlite(file), retention), false, "the history is in " + name};
  } catch (const Unavailable& error) {
    fail("cannot open the history in {}: {}. Mend that, or give --history another place.", name,
         error.what());
  }
}

OpenHistory in_server(const std::string& address, const Options& options,
                      const Retention& retention) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): Oracle's client has no other way to be told.
  if (options.oracle_wallet) ::setenv("TNS_ADMIN", options.oracle_wallet->c_str(), 1);
  try {
    auto database =
        is_postgres(address) ? open_postgres(address) : open_odbc(address.substr(kOdbc.size()));
    const std::string description = fmt::format("the history is in {}{}", database->dialect().name,
                                                is_postgres(address) ? "" : ", through ODBC");
    return {make_sql_history(std::move(database), retention), false, description};
  } catch (const Unavailable& error) {
    fail("cannot open the history: {}. Check --history, and the database.", error.what());
  }
}

}  // namespace

bool is_sqlite(std::string_view address) { return address.starts_with(kSqlite); }

bool has_password(const std::string& address) {
  if (address.starts_with(kOdbc))
    return std::regex_search(address, std::regex("[:;] *(pwd|password) *=", std::regex::icase));
  return is_postgres(address) && postgres_address_has_password(address);
}

void Options::check() const {
  if (address == "memory" && response_lifetime.value_or(kForever) != kForever)
    fail<UsageError>(
        "--history-expiry needs a database. Leave it out, or choose another --history.");
  if (!address || address == "memory" || (is_sqlite(*address) && address != kSqlite)) return;
  // The value is not repeated, since it may hold a password.
  if (!is_postgres(*address) && (!address->starts_with(kOdbc) || address == kOdbc)) {
    fail<UsageError>(
        "--history takes memory, sqlite:PATH, postgresql://USER@HOST/DATABASE or odbc:DSN=NAME.");
  }
  if (bytes_per_owner)
    fail<UsageError>("--history-size does not bound PostgreSQL or ODBC. Use --history-expiry.");
}

OpenHistory open(const Options& options) {
  options.check();
  Retention retention{options.bytes_per_owner, options.response_lifetime};
  if (!options.address) {
    retention = {retention.bytes_per_owner.value_or(kUsualFileBytes),
                 retention.response_lifetime.value_or(kResponseLifetime)};
  }
  if (retention.response_lifetime == Options::kForever) retention.response_lifetime.reset();
  if (const auto& address = options.address) {
    if (address == "memory") return in_memory(options, "");
    if (is_sqlite(*address)) return in_file(address->substr(kSqlite.size()), retention);
    return in_server(*address, options, retention);
  }
  // No later server would open that port's file, so nothing in it would ever expire.
  if (options.port == 0) return in_memory(options, " (to keep it, give --port or --history)");
  const std::optional<fs::path> file = default_file(options);
  if (!file) return in_memory(options, " (there is no state folder; to keep it, give --history)");
  return in_file(*file, retention);
}

}  // namespace tandem::history
