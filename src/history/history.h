#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// The history stores responses and conversations. Each is a document with a list of items.
namespace tandem::history {

// A document whose id has this prefix belongs to a response, and a database may let it expire. The
// others are conversations.
inline constexpr std::string_view kResponsePrefix = "resp_";

// A server gives a database this many threads.
inline constexpr int kDatabaseThreads = 8;

// The database failed or cannot be reached. The same call may succeed later.
class Unavailable : public Error {
 public:
  using Error::Error;
};

// Both parts are printable ASCII. One owner can never reach another's documents.
struct Key {
  std::string owner;
  std::string id;

  auto operator<=>(const Key&) const = default;
};

struct Document {
  std::string json;
  // A running response's server will write again by this Unix time. The lease is 0 for anything
  // else.
  int64_t lease = 0;

  bool operator==(const Document&) const = default;
};

struct Item {
  std::string id;
  std::string json;

  bool operator==(const Item&) const = default;
};

struct Change {
  enum class Needs : uint8_t { nothing, document, lease };

  Key key;
  Needs needs = Needs::nothing;
  std::optional<Document> document;  // This replaces any document that is there.
  std::vector<Item> items;           // These are appended, if the document exists.
};

// Any thread may call it, and may have to wait for a disk or a network.
class History {
 public:
  virtual ~History() = default;

  // Makes all of the changes durably, or else none. They have one owner. Returns false if a
  // change's precondition fails, and throws a RequestError if the owner's size limit cannot hold
  // them.
  virtual bool write(std::span<const Change> changes) = 0;
  virtual std::optional<Document> read(const Key& key) = 0;
  virtual std::vector<Item> items(const Key& key) = 0;
  // Tells whether the owner has a document for each of these ids, which are distinct. It takes one
  // query for each thousand.
  virtual bool has_all(const std::string& owner, std::span<const std::string> ids) = 0;
  // These return false if there is nothing to remove.
  virtual bool remove(const Key& key) = 0;
  virtual bool remove_item(const Key& key, const std::string& item) = 0;
};

struct Options {
  static constexpr std::chrono::seconds kForever = std::chrono::seconds::max();

  // This is the value of --history: memory, sqlite:PATH, postgresql://… or odbc:…. Without it, the
  // history is a file in the user's state folder that is named after `host` and `port`.
  std::optional<std::string> address;
  std::string host;
  int port = 0;
  std::optional<uint64_t> bytes_per_owner;
  std::optional<std::chrono::seconds> response_lifetime;
  std::optional<std::string> oracle_wallet;

  void check() const;  // Throws a UsageError.
};

struct OpenHistory {
  std::unique_ptr<History> history;
  bool in_memory = false;
  std::string description;  // Says where the history is, for the server's first log line.
};

// Makes the tables if need be. A database that cannot be used now is an Error.
OpenHistory open(const Options& options);

bool is_sqlite(std::string_view address);
// Tells whether `address` is a database's, and has a password in it.
bool has_password(const std::string& address);

}  // namespace tandem::history
