#include "history/retention.h"

#include <algorithm>
#include <ctime>

#include "base/byte_size.h"

namespace tandem::history {
namespace {

// SQLite uses a partial index, or one on an expression, only for a query that repeats its text.
// With GLOB in place of substr, it would prefer the primary key, and sort all of an owner's rows.
std::string is_response() {
  return fmt::format("substr(id, 1, {}) = '{}'", kResponsePrefix.size(), kResponsePrefix);
}
constexpr std::string_view kPreviousId = kSqliteDialect.previous_id;

// Selects the responses that may be deleted at the time $1.
std::string deletable_responses() {
  return fmt::format(
      "SELECT owner, id FROM tandem_documents AS old WHERE {} AND NOT EXISTS (SELECT 1 FROM "
      "tandem_documents WHERE owner = old.owner AND {} = old.id) AND lease < $1",
      is_response(), kPreviousId);
}

void delete_document(Connection& sql, const std::vector<std::string>& row) {
  sql.run("DELETE FROM tandem_documents WHERE owner = $1 AND id = $2", {row[0], row[1]});
}

// Triggers keep the sizes right whoever writes to the file, and also see cascaded deletions.
void count_sizes_of(Connection& sql, std::string_view table) {
  const auto add = [](std::string_view sign, std::string_view row) {
    return fmt::format(
        "INSERT INTO tandem_sizes VALUES ({1}.owner, {0}length(CAST({1}.body AS BLOB))) ON "
        "CONFLICT "
        "(owner) DO UPDATE SET bytes = bytes + excluded.bytes;",
        sign, row);
  };
  const auto on = [&](std::string_view name, std::string_view event, const std::string& action) {
    sql.run(fmt::format("CREATE TRIGGER {0}_{1} AFTER {2} ON {0} BEGIN {3} END", table, name, event,
                        action));
  };
  on("added", "INSERT", add("", "new"));
  on("changed", "UPDATE OF owner, body", add("-", "old") + add("", "new"));
  on("deleted", "DELETE", add("-", "old"));
}

}  // namespace

void Retention::prepare(Connection& sql) const {
  const auto is_prepared = [&] {
    return !sql.run("SELECT 1 FROM sqlite_master WHERE name = 'tandem_sizes'").empty();
  };
  if ((!bytes_per_owner && !response_lifetime) || is_prepared()) return;
  sql.begin();
  if (!is_prepared()) {
    sql.run("CREATE TABLE tandem_sizes (owner TEXT PRIMARY KEY, bytes INTEGER NOT NULL)");
    sql.run(
        "INSERT INTO tandem_sizes SELECT owner, sum(length(CAST(body AS BLOB))) FROM (SELECT "
        "owner, "
        "body FROM tandem_documents UNION ALL SELECT owner, body FROM tandem_items) GROUP BY "
        "owner");
    count_sizes_of(sql, "tandem_documents");
    count_sizes_of(sql, "tandem_items");
    for (const std::string& index :
         {"by_age ON tandem_documents (written) WHERE " + is_response(),
          "by_owner ON tandem_documents (owner, written) WHERE " + is_response(),
          fmt::format("by_previous ON tandem_documents (owner, {})", kPreviousId)}) {
      sql.run("CREATE INDEX tandem_responses_" + index);
    }
  }
  sql.end(true);
}

void Retention::expire(Connection& sql) const {
  if (!response_lifetime) return;
  const int64_t now = std::time(nullptr);
  const auto find_expired = [&] {
    return sql.run(deletable_responses() + " AND written < $2",
                   {std::to_string(now), std::to_string(now - response_lifetime->count())});
  };
  if (find_expired().empty()) return;
  sql.begin();
  // Deleting the end of a chain frees the response before it.
  for (Connection::Rows rows; !(rows = find_expired()).empty();) {
    for (const auto& row : rows) delete_document(sql, row);
  }
  sql.end(true);
}

uint64_t Retention::bytes_used(Connection& sql, const std::string& owner) const {
  if (!bytes_per_owner) return 0;
  const Connection::Rows rows = sql.run("SELECT bytes FROM tandem_sizes WHERE owner = $1", {owner});
  return rows.empty() ? 0 : as_integer(rows[0][0]);
}

void Retention::evict(Connection& sql, std::span<const Change> changes,
                      uint64_t bytes_before) const {
  if (!bytes_per_owner) return;
  const std::string& owner = changes.front().key.owner;
  // A write that adds nothing goes through even if the limit has been lowered.
  if (bytes_used(sql, owner) <= bytes_before) return;
  const std::string oldest_first = fmt::format("{} AND owner = $2 ORDER BY written, rowid LIMIT {}",
                                               deletable_responses(), changes.size() + 1);
  while (bytes_used(sql, owner) > *bytes_per_owner) {
    const auto rows = sql.run(oldest_first, {std::to_string(std::time(nullptr)), owner});
    const auto oldest = std::ranges::find_if(rows, [&](const auto& row) {
      return std::ranges::count(changes, Key{owner, row[1]}, &Change::key) == 0;
    });
    if (oldest == rows.end()) {
      fail<RequestError>(
          "This would take more than the {} of history that an API key may have. Delete "
          "conversations, set 'store' to false, or raise --history-size.",
          format_bytes(*bytes_per_owner));
    }
    delete_document(sql, *oldest);
  }
}

}  // namespace tandem::history
