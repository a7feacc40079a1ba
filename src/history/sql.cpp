// The tables, which are the same in every database. docs/history.md describes them.

#include <charconv>
#include <ctime>

#include "history/backends.h"

namespace tandem::history {
namespace {

constexpr int kSchemaVersion = 1;

void make_tables(Connection& sql, const Database::Dialect& dialect) {
  sql.run(dialect.begin);
  sql.run(dialect.lock_schema);
  sql.run("CREATE TABLE IF NOT EXISTS tandem_schema (version INTEGER NOT NULL)");
  const Connection::Rows versions = sql.run("SELECT version FROM tandem_schema");
  if (versions.empty()) {
    sql.run(
        "CREATE TABLE tandem_documents (owner TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL, "
        "lease BIGINT NOT NULL, written BIGINT NOT NULL, PRIMARY KEY (owner, id))");
    sql.run(
        fmt::format("CREATE TABLE tandem_items (position {}, owner TEXT NOT NULL, document TEXT "
                    "NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL, FOREIGN KEY (owner, "
                    "document) REFERENCES tandem_documents (owner, id) ON DELETE CASCADE)",
                    dialect.serial_key)
            .c_str());
    sql.run("CREATE INDEX tandem_items_in_order ON tandem_items (owner, document, position)");
    sql.run("INSERT INTO tandem_schema VALUES ($1)", {std::to_string(kSchemaVersion)});
  } else if (versions[0][0] != std::to_string(kSchemaVersion)) {
    fail("the history has tables of version {}, and this release reads {}. Use a newer tandem.",
         printable(versions[0][0]), kSchemaVersion);
  }
  sql.run("COMMIT");
}

// False if its need is not met.
bool apply(const Change& change, Connection& sql) {
  const auto& [owner, id] = change.key;
  const std::string now = std::to_string(std::time(nullptr));
  // This also locks the row, so that two writers' items do not mingle.
  const Connection::Rows leases = sql.run(
      "UPDATE tandem_documents SET written = $1 WHERE owner = $2 AND id = $3 RETURNING lease",
      {now, owner, id});
  if (change.needs != Change::Needs::nothing && leases.empty()) return false;
  if (change.needs == Change::Needs::lease && leases[0][0] == "0") return false;
  if (change.document) {
    sql.run(
        "INSERT INTO tandem_documents VALUES ($1, $2, $3, $4, $5) ON CONFLICT (owner, id) DO "
        "UPDATE "
        "SET body = excluded.body, lease = excluded.lease",
        {owner, id, change.document->json, std::to_string(change.document->lease), now});
  } else if (leases.empty()) {
    return true;
  }
  for (const Item& item : change.items) {
    sql.run("INSERT INTO tandem_items (owner, document, id, body) VALUES ($1, $2, $3, $4)",
            {owner, id, item.id, item.json});
  }
  return true;
}

class SqlHistory final : public History {
 public:
  explicit SqlHistory(std::unique_ptr<Database> database) : database_(std::move(database)) {
    database_->with([&](Connection& sql) { make_tables(sql, database_->dialect()); });
  }

  bool write(std::span<const Change> changes) override {
    bool met = true;
    database_->with([&](Connection& sql) {
      sql.run(database_->dialect().begin);
      for (const Change& change : changes) met = met && apply(change, sql);
      sql.run(met ? "COMMIT" : "ROLLBACK");
    });
    return met;
  }

  std::optional<Document> read(const Key& key) override {
    Connection::Rows rows =
        run("SELECT body, lease FROM tandem_documents WHERE owner = $1 AND id = $2",
            {key.owner, key.id});
    if (rows.empty()) return std::nullopt;
    Document document{std::move(rows[0][0])};
    const std::string& lease = rows[0][1];
    std::from_chars(lease.data(), lease.data() + lease.size(), document.lease);
    return document;
  }

  std::vector<Item> items(const Key& key) override {
    std::vector<Item> items;
    for (auto& row : run("SELECT id, body FROM tandem_items WHERE owner = $1 AND document = $2 "
                         "ORDER BY position",
                         {key.owner, key.id})) {
      items.push_back({std::move(row[0]), std::move(row[1])});
    }
    return items;
  }

  bool remove(const Key& key) override {
    return !run("DELETE FROM tandem_documents WHERE owner = $1 AND id = $2 RETURNING id",
                {key.owner, key.id})
                .empty();
  }

  bool remove_item(const Key& key, const std::string& item) override {
    return !run("DELETE FROM tandem_items WHERE owner = $1 AND document = $2 AND id = $3 RETURNING "
                "id",
                {key.owner, key.id, item})
                .empty();
  }

 private:
  Connection::Rows run(const char* statement, std::initializer_list<std::string> values) {
    Connection::Rows rows;
    database_->with([&](Connection& sql) { rows = sql.run(statement, values); });
    return rows;
  }

  std::unique_ptr<Database> database_;
};

}  // namespace

std::unique_ptr<History> make_sql_history(std::unique_ptr<Database> database) {
  return std::make_unique<SqlHistory>(std::move(database));
}

}  // namespace tandem::history
