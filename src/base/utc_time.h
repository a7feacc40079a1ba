#pragma once

#include <array>
#include <cstdint>
#include <ctime>
#include <string>

namespace tandem {

inline constexpr int64_t kLastUnixTime = 253'402'300'799;  // This is the end of the year 9999.

// Writes a time by a pattern of strftime's. Clang 22 cannot compile fmt 10's own way to do that.
inline std::string format_utc(const char* pattern, std::time_t time = std::time(nullptr)) {
  std::tm parts{};
  ::gmtime_r(&time, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern, &parts)};
}

}  // namespace tandem
