#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <mutex>
#include <thread>

#include "history/backends.h"

namespace tandem::history {
namespace {

// A request that meets another process's lock is answered within 10 s.
constexpr std::chrono::seconds kLockPatience{9};
constexpr std::chrono::milliseconds kLockPause{10};

class Locked : public Unavailable {
 public:
  using Unavailable::Unavailable;
};

class Sqlite final : public Database, private Connection {
 public:
  explicit Sqlite(const std::filesystem::path& path) {
    // The file holds what users wrote, so it is private. SQLite gives its other files the same
    // mode.
    const int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) throw Unavailable(errno_text(errno));
    ::close(file);
    sqlite3* opened = nullptr;
    const int status = sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE, nullptr);
    handle_.reset(opened);
    check(status);
    with([](Connection& sql) {
      for (const char* setting :
           {"PRAGMA journal_mode = WAL", "PRAGMA synchronous = FULL", "PRAGMA foreign_keys = ON"}) {
        sql.run(setting);
      }
    });
  }

  [[nodiscard]] const Dialect& dialect() const override { return kSqliteDialect; }

  // SQLite's own waiting would hold the connection, and so hold up readers, whom no lock stops.
  void with(const std::function<void(Connection&)>& use) override {
    while (!try_once(use)) std::this_thread::sleep_for(kLockPause);
  }

 private:
  using Time = std::chrono::steady_clock;

  // Returns false if the file is locked, and there is still time to wait.
  bool try_once(const std::function<void(Connection&)>& use) {
    const std::unique_lock lock(mutex_, std::chrono::system_clock::now() + kLockPatience);
    if (!lock) fail<Unavailable>("the database is busy");
    const int64_t changes = sqlite3_total_changes64(handle_.get());
    try {
      use(*this);
    } catch (const Locked&) {
      roll_back();
      const Time::time_point now = Time::now();
      if (now > forgets_lock_at_) gives_up_at_ = now + kLockPatience;
      forgets_lock_at_ = now + kLockPatience;
      if (now >= gives_up_at_) throw;
      return false;
    } catch (const std::exception&) {
      roll_back();
      throw;
    }
    if (sqlite3_total_changes64(handle_.get()) != changes) forgets_lock_at_ = {};
    return true;
  }

  void roll_back() { sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr); }

  void check(int status) const {
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
    if (status == SQLITE_BUSY) throw Locked(sqlite3_errmsg(handle_.get()));
    throw Unavailable(sqlite3_errmsg(handle_.get()));
  }

  void begin() override { run("BEGIN IMMEDIATE", {}); }
  [[nodiscard]] int64_t changed_rows() const override { return sqlite3_changes(handle_.get()); }

  Rows run(const std::string& sql, const Values& values) override {
    sqlite3_stmt* statement = nullptr;
    check(sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &statement, nullptr));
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
  // All callers wait for a lock against one deadline, so that those in a queue do not each add
  // their own wait. A write that succeeds ends the wait, and so does a long time with no try.
  Time::time_point gives_up_at_;
  Time::time_point forgets_lock_at_;
};

}  // namespace

std::unique_ptr<Database> open_sqlite(const std::string& path) {
  // The path is made absolute, so that SQLite gives no name a special meaning, as it does
  // ":memory:".
  return std::make_unique<Sqlite>(std::filesystem::absolute(path));
}

}  // namespace tandem::history
