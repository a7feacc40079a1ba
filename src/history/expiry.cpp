#include "history/expiry.h"

#include <algorithm>
#include <condition_variable>
#include <ctime>
#include <map>
#include <mutex>
#include <utility>

#include "base/log.h"

namespace tandem::history {

Expiry::Expiry(Database& database, std::chrono::seconds lifetime)
    : database_(database), lifetime_(lifetime), thread_([this](const std::stop_token& stop) {
        using std::chrono::seconds;
        const auto pause = std::clamp<seconds>(lifetime_ / 30, seconds(1), std::chrono::days(1));
        std::mutex mutex;
        std::condition_variable_any never;
        for (std::unique_lock lock(mutex); !stop.stop_requested();) {
          sweep(stop);
          never.wait_for(lock, stop, pause, [] { return false; });
        }
      }) {}

Connection::Rows Expiry::ask(const std::string& sql, const Connection::Values& values) {
  Connection::Rows rows;
  database_.with([&](Connection& connection) { rows = connection.run(sql, values); });
  return rows;
}

void Expiry::sweep(const std::stop_token& stop) {
  try {
    const Connection::Rows owners =
        ask("SELECT DISTINCT owner FROM tandem_documents WHERE written < $1 AND id LIKE 'resp%'",
            {std::to_string(std::time(nullptr) - lifetime_.count())});
    for (const auto& row : owners) sweep_owner(row[0], stop);
  } catch (const Error& error) {
    log::warn("old responses stay in the history for now: {}", error.what());
  }
}

void Expiry::sweep_owner(const std::string& owner, const std::stop_token& stop) {
  struct Response {
    std::string previous;
    bool is_old = false;
    int continuations = 0;
  };
  const int64_t now = std::time(nullptr);
  const Dialect& dialect = database_.dialect();
  const std::string page = fmt::format(
      "SELECT id, {}, written, lease FROM tandem_documents WHERE owner = $1 AND id > $2 AND id "
      "LIKE "
      "'resp%' ORDER BY id {}",
      dialect.previous_id, dialect.first_rows);
  std::map<std::string, Response> responses;
  for (std::string last = "r"; !last.empty() && !stop.stop_requested();) {
    for (const auto& row : ask(page, {owner, std::exchange(last, "")})) {
      last = row[0];
      responses[last].previous = row[1];
      responses[last].is_old =
          as_integer(row[2]) < now - lifetime_.count() && as_integer(row[3]) < now;
      if (!row[1].empty()) ++responses[row[1]].continuations;
    }
  }
  for (auto start = responses.begin(); start != responses.end(); ++start) {
    // Deleting the end of a chain frees the response before it.
    for (auto end = start; end->second.is_old && end->second.continuations == 0;) {
      if (stop.stop_requested()) return;
      ask("DELETE FROM tandem_documents WHERE owner = $1 AND id = $2", {owner, end->first});
      end->second.is_old = false;
      if (end->second.previous.empty()) break;
      end = responses.find(end->second.previous);
      --end->second.continuations;
    }
  }
}

}  // namespace tandem::history
