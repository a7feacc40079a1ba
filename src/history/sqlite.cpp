#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <mutex>

#include "history/backends.h"

namespace tandem::history {
namespace {

// For another process that is writing.
constexpr std::chrono::milliseconds kLockPatience{5000};

class Sqlite final : public Database, private Connection {
 public:
  explicit Sqlite(const std::filesystem::path& path) {
    // It holds what users wrote, and SQLite gives its other files the same mode.
    const int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) fail<Unavailable>("{}: {}", printable(path.string()), errno_text(errno));
    ::close(file);
    sqlite3* opened = nullptr;
    const int status = sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE, nullptr);
    handle_.reset(opened);
    check(status);
    sqlite3_busy_timeout(opened, kLockPatience.count());
    for (const char* setting :
         {"PRAGMA journal_mode = WAL", "PRAGMA synchronous = FULL", "PRAGMA foreign_keys = ON"}) {
      run(setting, {});
    }
  }

  [[nodiscard]] Dialect dialect() const override {
    return {"BEGIN IMMEDIATE", "SELECT 1", "INTEGER PRIMARY KEY"};
  }

  void with(const std::function<void(Connection&)>& use) override {
    const std::unique_lock lock(mutex_, std::chrono::system_clock::now() + 2 * kLockPatience);
    if (!lock) fail<Unavailable>("the database is busy");
    try {
      use(*this);
    } catch (const std::exception&) {
      sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
      throw;
    }
  }

 private:
  void check(int status) const {
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
    throw Unavailable(sqlite3_errmsg(handle_.get()));
  }

  Rows run(const char* sql, std::initializer_list<std::string> values) override {
    sqlite3_stmt* statement = nullptr;
    check(sqlite3_prepare_v2(handle_.get(), sql, -1, &statement, nullptr));
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
    for (int index = 0; const std::string& value : values) {
      check(sqlite3_bind_text64(statement, ++index, value.data(), value.size(), SQLITE_STATIC,
                                SQLITE_UTF8));
    }
    Rows rows;
    int status = SQLITE_OK;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
      std::vector<std::string>& row = rows.emplace_back();
      for (int column = 0; column < sqlite3_column_count(statement); ++column) {
        const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
        row.emplace_back(text != nullptr ? text : "");
      }
    }
    check(status);
    return rows;
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close};
  std::timed_mutex mutex_;
};

}  // namespace

std::unique_ptr<Database> open_sqlite(const std::string& path) {
  // Absolute, so that no name means something else to SQLite, as ":memory:" does.
  return std::make_unique<Sqlite>(std::filesystem::absolute(path));
}

}  // namespace tandem::history
