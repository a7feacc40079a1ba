#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

// Where responses and conversations are kept. Each is a document with a list of items.
namespace tandem::history {

// The database failed or cannot be reached. The same call may succeed later.
class Unavailable : public Error {
 public:
  using Error::Error;
};

// Both parts are printable ASCII. Nothing of one owner's can be reached as another's.
struct Key {
  std::string owner;
  std::string id;

  auto operator<=>(const Key&) const = default;
};

struct Document {
  std::string json;
  // For a response under way, the Unix time by which its server will write again. Otherwise 0.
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
  std::optional<Document> document;  // In place of any that is there.
  std::vector<Item> items;           // After those that are there, if a document is.
};

// Any thread may call it, and may have to wait for a disk or a network.
class History {
 public:
  virtual ~History() = default;

  // All of them, lastingly, or else none. False if one's need is not met.
  virtual bool write(std::span<const Change> changes) = 0;
  virtual std::optional<Document> read(const Key& key) = 0;
  virtual std::vector<Item> items(const Key& key) = 0;
  // Each is false if there is no such thing.
  virtual bool remove(const Key& key) = 0;
  virtual bool remove_item(const Key& key, const std::string& item) = 0;
};

struct Options {
  std::string address = "memory";  // Or sqlite:PATH, or postgresql://…
  uint64_t memory_bytes = uint64_t{256} << 20;

  void check() const;  // Throws a UsageError.
};

// Makes the tables if need be. A database that cannot be used now is an Error.
std::unique_ptr<History> open(const Options& options);

}  // namespace tandem::history
