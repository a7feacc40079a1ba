// The tables are the same in every database. docs/reference/history.md describes them.

#include <fmt/format.h>

#include <ctime>

#include "history/backends.h"
#include "history/expiry.h"

namespace tandem::history {
namespace {

constexpr int kSchemaVersion = 1;

bool has_table(Connection& sql, const Dialect& dialect, const char* name) {
  return !sql.run(std::string(dialect.find_table), {name}).empty();
}

// Some databases commit at each CREATE. So each step can be repeated, and the version comes last.
void make_tables(Connection& sql, const Dialect& dialect) {
  const auto create = [&](const char* name, std::string_view columns) {
    if (has_table(sql, dialect, name)) return false;
    sql.run(fmt::format("CREATE TABLE {} ({})", name, columns));
    return true;
  };
  sql.begin();
  if (!dialect.lock_schema.empty()) sql.run(std::string(dialect.lock_schema));
  create("tandem_schema", "version INTEGER NOT NULL");
  create("tandem_documents",
         fmt::format("owner {0} NOT NULL, id {0} NOT NULL, body {1} NOT NULL, lease {2} NOT NULL, "
                     "written {2} NOT NULL, PRIMARY KEY (owner, id)",
                     dialect.key, dialect.text, dialect.integer));
  if (create(
          "tandem_items",
          fmt::format("position {2}, owner {0} NOT NULL, document {0} NOT NULL, id {0} NOT NULL, "
                      "body {1} NOT NULL, FOREIGN KEY (owner, document) REFERENCES "
                      "tandem_documents (owner, id) ON DELETE CASCADE",
                      dialect.key, dialect.text, dialect.serial_key))) {
    sql.run("CREATE INDEX tandem_items_in_order ON tandem_items (owner, document, position)");
  }
  if (sql.run("SELECT version FROM tandem_schema").empty())
    sql.run("INSERT INTO tandem_schema VALUES ($1)", {std::to_string(kSchemaVersion)});
  sql.end(true);
}

// Nothing is written if the tables exist, so the server then needs no right to create any.
void open_tables(Connection& sql, const Dialect& dialect) {
  const auto versions = [&] { return sql.run("SELECT version FROM tandem_schema"); };
  if (!has_table(sql, dialect, "tandem_schema") || versions().empty()) make_tables(sql, dialect);
  if (const std::string version = versions()[0][0]; version != std::to_string(kSchemaVersion)) {
    fail("the history has tables of version {}, and this release reads {}. Use a newer tandem.",
         printable(version), kSchemaVersion);
  }
}

// Returns false if the change's precondition fails. A body is always the last value to be stored,
// as Oracle requires.
bool apply(const Change& change, const std::string& owner, Connection& sql) {
  const std::string& id = change.key.id;
  const std::string now = std::to_string(std::time(nullptr));
  // This also locks the row, so that two writers' items do not mingle.
  sql.run("UPDATE tandem_documents SET written = $1 WHERE owner = $2 AND id = $3",
          {now, owner, id});
  const Connection::Rows leases =
      sql.run("SELECT lease FROM tandem_documents WHERE owner = $1 AND id = $2", {owner, id});
  if (change.needs != Change::Needs::nothing && leases.empty()) return false;
  if (change.needs == Change::Needs::lease && leases[0][0] == "0") return false;
  if (const auto& document = change.document; !document) {
    if (leases.empty()) return true;
  } else if (leases.empty()) {
    sql.run(
        "INSERT INTO tandem_documents (owner, id, lease, written, body) VALUES ($1, $2, $3, $4, "
        "$5)",
        {owner, id, std::to_string(document->lease), now, document->json});
  } else {
    sql.run("UPDATE tandem_documents SET lease = $1, body = $2 WHERE owner = $3 AND id = $4",
            {std::to_string(document->lease), document->json, owner, id});
  }
  for (const Item& item : change.items) {
    sql.run("INSERT INTO tandem_items (owner, document, id, body) VALUES ($1, $2, $3, $4)",
            {owner, id, item.id, item.json});
  }
  return true;
}

class SqlHistory final : public History {
 public:
  SqlHistory(std::unique_ptr<Database> database, const Retention& retention)
      : database_(std::move(database)), dialect_(database_->dialect()) {
    const bool is_file = &dialect_ == &kSqliteDialect;
    if (is_file) retention_ = retention;
    // Without a lock, a server that starts at the same time may get in first at each table.
    for (int tries_left = dialect_.lock_schema.empty() ? 3 : 0;; --tries_left) {
      try {
        open();
        break;
      } catch (const Unavailable&) {
        if (tries_left == 0) throw;
      }
    }
    if (!is_file && retention.response_lifetime)
      expiry_.emplace(*database_, *retention.response_lifetime);
  }

  bool write(std::span<const Change> changes) override {
    if (changes.empty()) return true;
    const std::string owner = stored_owner(changes.front().key.owner);
    bool met = true;
    database_->with([&](Connection& sql) {
      sql.begin();
      const uint64_t bytes_before = retention_.bytes_used(sql, owner);
      for (const Change& change : changes) met = met && apply(change, owner, sql);
      if (met) retention_.evict(sql, changes, bytes_before);
      sql.end(met);
    });
    return met;
  }

  std::optional<Document> read(const Key& key) override {
    Connection::Rows rows =
        run("SELECT lease, body FROM tandem_documents WHERE owner = $1 AND id = $2",
            {stored_owner(key.owner), key.id});
    if (rows.empty()) return std::nullopt;
    return Document{std::move(rows[0][1]), as_integer(rows[0][0])};
  }

  std::vector<Item> items(const Key& key) override {
    std::vector<Item> items;
    for (auto& row : run("SELECT id, body FROM tandem_items WHERE owner = $1 AND document = $2 "
                         "ORDER BY position",
                         {stored_owner(key.owner), key.id})) {
      items.push_back({std::move(row[0]), std::move(row[1])});
    }
    return items;
  }

  bool has_all(const std::string& owner, std::span<const std::string> ids) override {
    constexpr size_t kMostListed = 1000;  // This is Oracle's limit.
    while (!ids.empty()) {
      const auto some = ids.first(std::min(ids.size(), kMostListed));
      ids = ids.subspan(some.size());
      std::string count = "SELECT count(*) FROM tandem_documents WHERE owner = $1 AND id IN (";
      Connection::Values values{stored_owner(owner)};
      for (const std::string& id : some) {
        values.push_back(id);
        count += fmt::format("${},", values.size());
      }
      count.back() = ')';
      if (as_integer(run(count, values)[0][0]) != std::ssize(some)) return false;
    }
    return true;
  }

  bool remove(const Key& key) override {
    return deletes("DELETE FROM tandem_documents WHERE owner = $1 AND id = $2",
                   {stored_owner(key.owner), key.id});
  }

  bool remove_item(const Key& key, const std::string& item) override {
    return deletes("DELETE FROM tandem_items WHERE owner = $1 AND document = $2 AND id = $3",
                   {stored_owner(key.owner), key.id, item});
  }

 private:
  void open() {
    database_->with([&](Connection& sql) {
      open_tables(sql, dialect_);
      retention_.prepare(sql);
      retention_.expire(sql);
    });
  }

  [[nodiscard]] std::string stored_owner(const std::string& owner) const {
    return owner.empty() ? std::string(dialect_.nobody) : owner;
  }

  Connection::Rows run(const std::string& statement, const Connection::Values& values) {
    Connection::Rows rows;
    database_->with([&](Connection& sql) {
      retention_.expire(sql);
      rows = sql.run(statement, values);
    });
    return rows;
  }

  bool deletes(const std::string& statement, const Connection::Values& values) {
    bool has_deleted = false;
    database_->with([&](Connection& sql) {
      retention_.expire(sql);
      sql.run(statement, values);
      has_deleted = sql.changed_rows() > 0;
    });
    return has_deleted;
  }

  std::unique_ptr<Database> database_;
  const Dialect& dialect_;
  Retention retention_;  // Only a file has this, and only a server has the next.
  std::optional<Expiry> expiry_;
};

}  // namespace

std::unique_ptr<History> make_sql_history(std::unique_ptr<Database> database,
                                          const Retention& retention) {
  return std::make_unique<SqlHistory>(std::move(database), retention);
}

}  // namespace tandem::history
