#include "serving/auth/key_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/fair_share.h"
#include "http/message.h"

namespace tandem::serving {
namespace {

constexpr int64_t kMostPerMinute = 1'000'000'000'000;
constexpr size_t kMostKeyNameBytes = 64;

constexpr std::string_view kKeySettings[]{
    "name=", "requests_per_minute=", "tokens_per_minute=", "concurrent_requests=", "priority="};

bool is_setting(std::string_view word) {
  return std::ranges::any_of(kKeySettings, [&](auto setting) { return word.starts_with(setting); });
}

int64_t setting_count(std::string_view setting, std::string_view text, int64_t most) {
  int64_t count = 0;
  if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() || count < 1 ||
      count > most) {
    fail("{} must be a whole number from 1 to {}.", setting, most);
  }
  return count;
}

Allowance read_allowance(std::istream& words) {
  Allowance allowance;
  std::set<std::string> given;
  for (std::string word; words >> word && !word.starts_with('#');) {
    const std::string setting = word.substr(0, word.find('='));
    const std::string value = word.substr(std::min(word.size(), setting.size() + 1));
    if (setting == "name") {
      if (value.empty() || printable(value, kMostKeyNameBytes) != value)
        fail("a name must be text of 1 to {} bytes.", kMostKeyNameBytes);
      allowance.name = value;
    } else if (setting == "requests_per_minute") {
      allowance.requests_per_minute = setting_count(setting, value, kMostPerMinute);
    } else if (setting == "tokens_per_minute") {
      allowance.tokens_per_minute = setting_count(setting, value, kMostPerMinute);
    } else if (setting == "concurrent_requests") {
      allowance.concurrent_requests = setting_count(setting, value, kMostPerMinute);
    } else if (setting == "priority") {
      allowance.priority = static_cast<int>(setting_count(setting, value, Share::kMostPriority));
    } else {
      fail("a key has no spaces, and word {} is no setting. Use one of: {}", given.size() + 2,
           fmt::join(kKeySettings, " "));
    }
    if (!given.insert(setting).second) fail("{} is set twice. Keep one.", setting);
  }
  return allowance;
}

// Lines that share a key or a name must agree.
void check_agrees(std::map<std::string, KeyLine>& seen, const std::string& shared,
                  std::string_view what, const KeyLine& line) {
  const KeyLine& first = seen.try_emplace(shared, line).first->second;
  if (first.allowance == line.allowance) return;
  fail("line {} has the same {} with other settings. Make them agree.", first.line, what);
}

}  // namespace

std::vector<KeyLine> parse_key_file(std::string_view text, const std::string& file_name) {
  std::vector<KeyLine> keys;
  std::map<std::string, KeyLine> by_key;
  std::map<std::string, KeyLine> by_name;
  std::istringstream lines{std::string(text)};
  int number = 1;
  try {
    for (std::string line; std::getline(lines, line); ++number) {
      std::istringstream words(line);
      std::string key;
      if (!(words >> key) || key.starts_with('#')) continue;
      if (std::string version; key == "version" && words >> version) {
        if (version != "1") fail("this tandem reads version 1 of key files. Upgrade it.");
        continue;
      }
      if (!http::is_visible_ascii(key)) fail("a key is printable ASCII, with no spaces.");
      // Otherwise a line that lost its key would admit anyone who guesses a setting.
      if (is_setting(key)) fail("the key is missing. Put it before its settings.");
      const KeyLine& read = keys.emplace_back(KeyLine{key, read_allowance(words), number});
      check_agrees(by_key, key, "key", read);
      if (!read.allowance.name.empty()) check_agrees(by_name, read.allowance.name, "name", read);
    }
  } catch (const Error& error) {
    fail<UsageError>("line {} of {}: {}", number, file_name, error.what());
  }
  if (keys.empty()) fail<UsageError>("{} holds no key. Put one on each line.", file_name);
  return keys;
}

}  // namespace tandem::serving
