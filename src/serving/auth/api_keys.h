#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/hashing.h"
#include "http/message.h"
#include "serving/auth/key_file.h"

namespace tandem::serving {

// The keys that admit a client. With none, everyone is admitted. All its copies are one set, which
// belongs to the loop's thread.
class ApiKeys {
 public:
  struct Key {
    Digest digest;
    Allowance allowance;
    std::string source;  // Such as "line 3 of keys.txt".
    bool is_from_file = false;

    // Keys with one name have one account.
    [[nodiscard]] std::string account() const;
  };

  // A key that is empty, or that no header could carry, is a UsageError that names `source`.
  void add(std::string_view key, std::string_view source);

  // Takes the file's keys in place of those that a file gave before, and returns the first. A fault
  // is an Error, and changes nothing.
  std::string read_file(const std::filesystem::path& file);
  void become(const ApiKeys& other) { *state_ = *other.state_; }

  [[nodiscard]] const std::optional<std::filesystem::path>& file() const { return state_->file; }
  [[nodiscard]] const std::vector<Key>& all() const { return state_->keys; }
  [[nodiscard]] bool empty() const { return all().empty(); }
  [[nodiscard]] size_t size() const { return all().size(); }

  // Returns the key in "Authorization: Bearer" or "x-api-key", or null. Its timing reveals nothing
  // about our keys.
  [[nodiscard]] const Key* find(const http::Request& request) const;
  [[nodiscard]] const Key* find(std::string_view key) const;
  [[nodiscard]] bool admit(const http::Request& request) const {
    return empty() || find(request) != nullptr;
  }

 private:
  struct State {
    std::vector<Key> keys;
    std::optional<std::filesystem::path> file;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace tandem::serving
