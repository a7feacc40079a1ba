#include "cli/habits/mistakes.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "cli/habits/peer_flags.h"

namespace tandem::cli {
namespace {

// The fewest insertions, deletions and replacements that turn one text into the other.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

// Returns the name that `word` misspells or begins, or "" if none is close.
std::string closest(std::string_view word, const std::vector<std::string>& names) {
  std::string best;
  const size_t letters = word.size() - std::ranges::count(word, '-');
  size_t least = letters <= 4 ? 2 : std::max<size_t>(3, letters / 4 + 1);
  for (const std::string& name : names) {
    const bool is_slip =
        (word.size() > 4 && name.starts_with(word)) || std::ranges::is_permutation(word, name);
    const size_t distance = is_slip ? 1 : edit_distance(word, name);
    if (distance >= least || distance >= letters) continue;
    best = name;
    least = distance;
  }
  return best;
}

}  // namespace

std::string flag_suggestion(std::string_view name, const Flags& flags, std::string_view command) {
  if (name.starts_with("-hf")) return "Give the model by itself, as owner/name:Q4_K_M.";
  std::vector<std::string> names{"--help"};
  if (command.empty()) names.emplace_back("--version");
  for (const Flags::Flag& flag : flags.all()) {
    for (const std::string& spelling : flag.spellings()) {
      if (spelling.starts_with("--")) names.push_back(spelling);
    }
  }
  if (command == "serve") {
    for (const std::string& theirs : peer_flag_names()) names.push_back(theirs);
  }
  const std::string guess = closest(name.starts_with("--") ? name : "", names);
  if (!guess.empty()) return fmt::format("Did you mean {}?", guess);
  if (command == "launch") return "If it is the agent's, put it after --.";
  return fmt::format("'tandem {}{}--help' lists the flags.", command, command.empty() ? "" : " ");
}

void refuse_unknown_command(std::span<const std::string> words) {
  std::string group;
  for (const std::string& word : words) {
    const std::map<std::string, std::string> known = commands_in(group);
    if (known.empty() || word.starts_with('-')) return;
    const std::string start = group.empty() ? "" : group + " ";
    if (known.contains(word)) {
      group = start + word;
      continue;
    }
    std::vector<std::string> names;
    names.reserve(known.size());
    for (const auto& [name, summary] : known) names.push_back(name);
    const bool is_model = word.find('/') != std::string::npos || word.ends_with(".gguf");
    const std::string guess = is_model && group.empty() ? "run " + printable(word)
                              : word == "ls"            ? "list"
                              : word == "version"       ? "--version"
                                                        : closest(word, names);
    fail<UsageError>("there is no command '{}{}'. {}", start, printable(word),
                     guess.empty() ? fmt::format("'tandem {}--help' lists the commands.", start)
                                   : fmt::format("Did you mean 'tandem {}{}'?", start, guess));
  }
}

}  // namespace tandem::cli
