#include "cli/command.h"

#include <cerrno>
#include <charconv>
#include <cstdio>

#include "base/error.h"

namespace tandem::cli {
namespace {

// CLI11's own conversion reads "010" as octal and clamps what overflows.
template <class Number>
Number parse_number(const std::string& names, const std::string& text) {
  Number value{};
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error != std::errc() || end != last) {
    fail<UsageError>("{} takes a {}, not '{}'.", names.substr(names.rfind(',') + 1),
                     std::is_integral_v<Number> ? "whole number from -2^63 to 2^63 - 1" : "number",
                     printable(text));
  }
  return value;
}

}  // namespace

void Flags::Flag::store(const std::string& text) const {
  if (auto* const* whole = std::get_if<std::optional<int64_t>*>(&target)) {
    **whole = parse_number<int64_t>(names, text);
  } else if (auto* const* real = std::get_if<std::optional<double>*>(&target)) {
    **real = parse_number<double>(names, text);
  } else if (auto* const* optional = std::get_if<std::optional<std::string>*>(&target)) {
    **optional = text;
  } else if (auto* const* list = std::get_if<std::vector<std::string>*>(&target)) {
    (*list)->push_back(text);
  } else {
    *std::get<std::string*>(target) = text;
  }
}

std::vector<CommandEntry>& commands() {
  static std::vector<CommandEntry> registered;
  return registered;
}

void print(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to standard output: {}.", errno_text(errno));
  }
}

}  // namespace tandem::cli
