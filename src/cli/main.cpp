#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <new>
#include <ranges>
#include <thread>

#include "base/error.h"
#include "base/log_record.h"
#include "base/version.h"
#include "cli/command.h"
#include "cli/habits/mistakes.h"
#include "cli/habits/split_line.h"
#include "cli/manual/examples.h"
#include "http/tls.h"
#include "runtime/split/launcher.h"

namespace tandem::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

// Opens /dev/null for each closed standard stream. Otherwise the next file to be opened would take
// its descriptor, and a library opens one as it loads.
void hold_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

[[gnu::used,
  gnu::section(".preinit_array")]] void (*const before_libraries)() = hold_closed_streams;

void bind(CLI::App& app, const Flags::Flag& flag) {
  if (bool* const* target = std::get_if<bool*>(&flag.target)) {
    app.add_flag(flag.names, **target, flag.help);
    return;
  }
  // CLI11 checks a value, and store() stores it: CLI11 would alter "[a,b]" and "[[11]]".
  CLI::Option* option = app.add_option(flag.names, CLI::callback_t(), flag.help);
  option->type_name(flag.value_name)->required(flag.required);
  if (flag.is_list() && flag.is_positional()) {
    option->expected(1, -1)->allow_extra_args();
  } else if (flag.is_list()) {
    // join_line() repeats the flag for each value.
    option->take_all()->type_name(flag.value_name + " ...");
  }
  if (flag.choices.empty()) return;
  option->check(CLI::IsMember(flag.choices));
  option->option_text(fmt::format("{{{}}}", fmt::join(flag.choices, ",")));
}

// A word with commands below it, such as "bench", is a group whose help lists them.
void add_commands(CLI::App& app, const std::string& group) {
  for (const auto& [word, summary] : commands_in(group)) {
    CLI::App* added = app.add_subcommand(word, summary);
    const std::string name = group.empty() ? word : fmt::format("{} {}", group, word);
    const auto entry = std::ranges::find(commands(), name, &CommandEntry::name);
    if (entry == commands().end()) {
      add_commands(*added, name);
      continue;
    }
    const Flags flags = entry->flags();
    for (const Flags::Flag& flag : flags.all()) bind(*added, flag);
  }
}

// Returns the words of the command's name that were parsed, each followed by a space.
std::string chosen_words(const CLI::App& app) {
  const auto chosen = app.get_subcommands();
  return chosen.empty() ? "" : chosen.front()->get_name() + " " + chosen_words(*chosen.front());
}

// Returns the command that `words` start with, or null.
const CommandEntry* command_for(std::span<const std::string> words) {
  const std::string line = fmt::format("{} ", fmt::join(words, " "));
  const auto found = std::ranges::find_if(
      commands(), [&](const CommandEntry& entry) { return line.starts_with(entry.name + " "); });
  return found == commands().end() ? nullptr : &*found;
}

// Leaves in `words` only what the parser should see, and returns the same as arguments.
Arguments prepare(std::vector<std::string>& words, const CommandEntry& entry) {
  const auto start = words.begin() + 1 + std::ranges::count(entry.name, ' ');
  std::vector<std::string> arguments(start, words.end());
  words.erase(start, words.end());
  const auto mark = std::ranges::find(arguments, "--");
  if (std::vector<std::string>* tail = entry.command->tail(); tail && mark != arguments.end()) {
    tail->assign(mark + 1, arguments.end());
    if (tail->empty()) fail<UsageError>("there is no command after '--'. Add one.");
    arguments.erase(mark, arguments.end());
  }
  const Flags flags = entry.flags();
  Arguments split = split_line(arguments, flags, entry.name);
  if (split.empty() || split.front().flag != "--help") entry.command->rewrite(split, flags);
  std::ranges::move(join_line(split, flags), std::back_inserter(words));
  return split;
}

void store(const Arguments& arguments, const Flags& flags) {
  auto positional = flags.all() | std::views::filter(&Flags::Flag::is_positional);
  auto next = positional.begin();
  for (const Argument& argument : arguments) {
    const Flags::Flag* flag = flags.find(argument.flag);
    if (flag == nullptr && next == positional.end())
      fail<UsageError>("'{}' was not expected. Leave it out.", printable(argument.values.front()));
    if (flag == nullptr) flag = next->is_list() ? &*next : &*next++;
    if (flag->is_switch()) continue;
    for (const std::string& value : argument.values) flag->store(value);
  }
}

int report(int status, const std::string& message) {
  log::write_last_error(message);
  return status;
}

// Every rank has the same mistake. Once rank 0 has reported it, mpirun ends the others.
void let_first_rank_report() {
  constexpr std::chrono::seconds kLongestWait{5};
  if (const auto launch = find_launch(); launch && launch->rank > 0)
    std::this_thread::sleep_for(kLongestWait);
}

int parse_and_run(std::vector<std::string> words) {
  CLI::App app(fmt::format("tandem {}.", kProgramSummary), "tandem");
  app.set_version_flag("--version", fmt::format("tandem {}", version()));
  app.require_subcommand(0, 1);
  std::ranges::sort(commands(), {}, &CommandEntry::name);
  add_commands(app, "");

  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  refuse_unknown_command(words);
  const CommandEntry* entry = command_for(words);
  Arguments arguments;
  if (entry != nullptr) {
    arguments = prepare(words, *entry);
  } else {
    split_line(words, {}, "");  // For its errors.
  }
  // CLI11's own footer would be wrapped like a paragraph.
  const auto help = [&] {
    const bool is_group = entry == nullptr && !chosen_words(app).empty();
    return app.help() + (is_group ? "" : help_footer(entry != nullptr ? entry->name : ""));
  };
  try {
    std::ranges::reverse(words);  // CLI11 takes them from the end.
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    print(help());
    return 0;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    fail<UsageError>("{}. See 'tandem {}--help'.", printable(error.what(), 300), chosen_words(app));
  }
  if (entry == nullptr) {
    std::fputs(help().c_str(), stderr);
    return kWrongUsage;
  }
  store(arguments, entry->flags());
  entry->command->run();
  return 0;
}

}  // namespace
}  // namespace tandem::cli

int main(int argc, char** argv) {
  using tandem::cli::kFailure;
  using tandem::cli::report;
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails as on a full disk.
  try {
    tandem::http::find_system_certificates();
    return tandem::cli::parse_and_run({argv + 1, argv + argc});
  } catch (const tandem::UsageError& error) {
    tandem::cli::let_first_rank_report();
    return report(tandem::cli::kWrongUsage, error.what());
  } catch (const std::bad_alloc&) {
    return report(kFailure, "out of memory. Try --weights q4, or a smaller model.");
  } catch (const std::exception& error) {
    return report(kFailure, error.what());
  }
}
