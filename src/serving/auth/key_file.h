#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::serving {

// What an API key may use. Keys with the same name share it.
struct Allowance {
  std::string name;  // This may be empty.
  std::optional<int64_t> requests_per_minute;
  std::optional<int64_t> tokens_per_minute;
  std::optional<int64_t> concurrent_requests;
  int priority = 1;

  bool operator==(const Allowance&) const = default;
};

struct KeyLine {
  std::string key;
  Allowance allowance;
  int line = 0;
};

// Returns at least one key. A fault is a UsageError that names the line, and repeats no key.
std::vector<KeyLine> parse_key_file(std::string_view text, const std::string& file_name);

}  // namespace tandem::serving
