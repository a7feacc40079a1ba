#include "cli/flags/flag_values.h"

#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstdlib>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/files.h"
#include "http/message.h"

namespace tandem::cli {

void read_count(std::string_view flag, std::optional<int64_t> given, int least, int most,
                int& target) {
  if (!given) return;
  if (*given < least || *given > most) {
    fail<UsageError>("{} is {}; it must be from {} to {}.", flag, *given, least, most);
  }
  target = static_cast<int>(*given);
}

std::optional<int> read_count(std::string_view flag, std::optional<int64_t> given, int least,
                              int most) {
  std::optional<int> count;
  if (given) read_count(flag, given, least, most, count.emplace());
  return count;
}

std::optional<double> read_minutes(std::optional<double> given) {
  if (!given) return std::nullopt;
  double minutes = 0;
  read_number("--minutes", given, 0.001, 1e6, minutes);
  return 60 * minutes;
}

void read_number(std::string_view flag, std::optional<double> given, double least, double most,
                 double& target) {
  if (!given) return;
  if (std::isnan(*given) || *given < least || *given > most) {
    fail<UsageError>("{} is {}; it must be from {} to {}.", flag, *given, least, most);
  }
  target = *given;
}

void read_size(std::string_view flag, const std::optional<std::string>& given, uint64_t& target) {
  if (!given) return;
  const std::optional<uint64_t> bytes = parse_bytes(*given);
  if (bytes.value_or(0) == 0) {
    fail<UsageError>("{} takes a size above 0, such as 512M or 2G, not '{}'.", flag,
                     printable(*given));
  }
  target = *bytes;
}

void read_seconds(std::string_view flag, std::optional<double> given,
                  std::chrono::steady_clock::duration& target, double least) {
  constexpr double kMost = 1e6;
  if (!given) return;
  if (std::isnan(*given) || *given < least || *given > kMost) {
    fail<UsageError>("{} is {}; it must be from {} to {} seconds.", flag, *given, least, kMost);
  }
  target = std::chrono::duration_cast<std::chrono::steady_clock::duration>(
      std::chrono::duration<double>(*given));
}

void check_writable(const std::filesystem::path& file) {
  const auto place = is_listed(file) ? file : std::filesystem::absolute(file).parent_path() / ".";
  const bool is_folder = std::filesystem::is_directory(file);
  if (!is_folder && ::access(place.c_str(), W_OK) == 0) return;
  fail("cannot write {}: {}. Give -o another file.", printable(file.string()),
       errno_text(is_folder ? EISDIR : errno));
}

void check_model_folders(const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) {
    if (std::error_code absent; !std::filesystem::is_directory(folder, absent))
      fail("{} is not a folder. Give --models-dir one that holds models.", printable(folder, 300));
  }
}

std::string_view first_given(std::initializer_list<std::pair<std::string_view, bool>> flags) {
  for (const auto& [name, given] : flags) {
    if (given) return name;
  }
  return {};
}

std::string read_peer_key(const std::optional<std::string>& given) {
  const char* variable = std::getenv("TANDEM_PEER_KEY");
  if (!given && variable == nullptr) return "";
  std::string key = given ? *given : variable;
  if (key.empty() || !http::is_visible_ascii(key)) {
    fail<UsageError>("{} is not a key: a key is printable ASCII, with no spaces.",
                     given ? "--peer-key" : "TANDEM_PEER_KEY");
  }
  return key;
}

}  // namespace tandem::cli
