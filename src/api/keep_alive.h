#pragma once

#include <charconv>
#include <chrono>
#include <optional>
#include <string>

#include "http/event_loop.h"

namespace tandem::api {

// Says how long a model may be idle before it is unloaded.
struct KeepAlive {
  // A gateway passes it to a worker in this header, as milliseconds.
  static constexpr std::string_view kHeader = "X-Tandem-Keep-Alive";

  // A negative time, or one of over a year, is for ever.
  static KeepAlive of_seconds(double seconds) {
    constexpr double kYear = 365 * 24 * 3600;
    if (seconds < 0 || seconds > kYear) return {};
    return {
        std::chrono::duration_cast<http::Clock::duration>(std::chrono::duration<double>(seconds))};
  }

  static std::optional<KeepAlive> of_header(std::string_view text) {
    int64_t milliseconds = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), milliseconds).ec != std::errc())
      return std::nullopt;
    return of_seconds(static_cast<double>(milliseconds) / 1000);
  }

  [[nodiscard]] std::string header() const {
    return std::to_string(
        time ? std::chrono::duration_cast<std::chrono::milliseconds>(*time).count() : -1);
  }

  std::optional<http::Clock::duration> time;  // Without a time, the model stays.
};

}  // namespace tandem::api
