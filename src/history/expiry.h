#pragma once

#include <chrono>
#include <thread>

#include "history/database.h"

namespace tandem::history {

// Deletes a database server's old responses, on a thread of its own, by the rules of Retention. It
// needs no index and no right beyond those that the history has.
class Expiry {
 public:
  // `database` must outlive this.
  Expiry(Database& database, std::chrono::seconds lifetime);

 private:
  void sweep(const std::stop_token& stop);
  void sweep_owner(const std::string& owner, const std::stop_token& stop);
  Connection::Rows ask(const std::string& sql, const Connection::Values& values);

  Database& database_;
  std::chrono::seconds lifetime_;
  std::jthread thread_;
};

}  // namespace tandem::history
