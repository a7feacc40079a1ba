#include "cli/command.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <sstream>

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

std::vector<std::string> split_names(std::string_view list) {
  std::vector<std::string> names;
  std::istringstream stream{std::string(list)};
  for (std::string name; std::getline(stream, name, ',');) names.push_back(name);
  return names;
}

std::vector<std::string> Flags::Flag::spellings() const { return split_names(names); }

std::string Flags::Flag::main_name() const {
  for (const std::string& name : spellings()) {
    if (name.starts_with("--")) return name;
  }
  return names;
}

const Flags::Flag* Flags::find(std::string_view name) const {
  const auto found = std::ranges::find_if(flags_, [&](const Flag& flag) {
    return !flag.is_positional() && (std::ranges::count(flag.spellings(), name) > 0 ||
                                     (!name.empty() && name == flag.nickname));
  });
  return found == flags_.end() ? nullptr : &*found;
}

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

Flags CommandEntry::flags() const {
  Flags flags;
  command->declare(flags);
  return flags;
}

std::map<std::string, std::string> commands_in(std::string_view group) {
  const std::string start = group.empty() ? "" : fmt::format("{} ", group);
  std::map<std::string, std::string> words;
  for (const CommandEntry& entry : commands()) {
    if (!entry.name.starts_with(start)) continue;
    const std::string rest = entry.name.substr(start.size());
    const size_t space = rest.find(' ');
    std::string& summary = words[rest.substr(0, space)];
    summary += space == std::string::npos
                   ? entry.summary
                   : (summary.empty() ? "One of: " : ", ") + rest.substr(space + 1);
  }
  return words;
}

void print(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to standard output: {}.", errno_text(errno));
  }
}

}  // namespace tandem::cli
