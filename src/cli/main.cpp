#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <new>

#include "base/error.h"
#include "cli/command.h"
#include "cli/flags/misread_flags.h"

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
  const auto callback = [flag](const CLI::results_t& values) {
    for (const std::string& value : values) flag.store(value);
    return true;
  };
  CLI::Option* option = app.add_option(flag.names, callback, flag.help);
  option->type_name(flag.value_name)->required(flag.required);
  if (std::holds_alternative<std::vector<std::string>*>(flag.target)) {
    option->expected(1, -1)->allow_extra_args();
  }
  if (flag.choices.empty()) return;
  option->check(CLI::IsMember(flag.choices));
  option->option_text(fmt::format("{{{}}}", fmt::join(flag.choices, ",")));
}

// The first word of a name such as "bench engine" is a group, whose help lists its commands.
CLI::App* add_command(CLI::App& app, const CommandEntry& entry) {
  const size_t space = entry.name.find(' ');
  if (space == std::string::npos) return app.add_subcommand(entry.name, entry.summary);
  const std::string group_name = entry.name.substr(0, space);
  const std::string name = entry.name.substr(space + 1);
  const auto groups =
      app.get_subcommands([&](CLI::App* one) { return one->check_name(group_name); });
  CLI::App* group = groups.empty() ? app.add_subcommand(group_name) : groups.front();
  group->description((groups.empty() ? "One of: " : group->get_description() + ", ") + name);
  return group->add_subcommand(name, entry.summary);
}

// Returns the words of the command's name that were parsed, each followed by a space.
std::string chosen_words(const CLI::App& app) {
  const auto chosen = app.get_subcommands();
  return chosen.empty() ? "" : chosen.front()->get_name() + " " + chosen_words(*chosen.front());
}

// Returns the flags of the command that `words` start with, or none.
Flags flags_for(std::span<char* const> words) {
  const std::string line = fmt::format("{} ", fmt::join(words, " "));
  Flags flags;
  for (const CommandEntry& entry : commands()) {
    if (line.starts_with(entry.name + " ")) entry.command->declare(flags);
  }
  return flags;
}

int report(int status, const std::string& message) {
  std::fprintf(stderr, "error: %s\n", message.c_str());
  return status;
}

int parse_and_run(int argc, char** argv) {
  CLI::App app("tandem serves open models on the CPUs that you have.", "tandem");
  app.set_version_flag("--version", "tandem " TANDEM_VERSION);
  app.require_subcommand(0, 1);
  std::ranges::sort(commands(), {}, &CommandEntry::name);
  for (const CommandEntry& entry : commands()) {
    CLI::App* subcommand = add_command(app, entry);
    Flags flags;
    entry.command->declare(flags);
    for (const Flags::Flag& flag : flags.all()) bind(*subcommand, flag);
  }

  // CLI11 would read what follows "--" as further arguments.
  for (const CommandEntry& entry : commands()) {
    std::vector<std::string>* tail = entry.command->tail();
    if (tail == nullptr || argc < 2 || entry.name != argv[1]) continue;
    char** mark = std::find(argv, argv + argc, std::string_view("--"));
    if (mark == argv + argc) break;
    tail->assign(mark + 1, argv + argc);
    if (tail->empty()) fail<UsageError>("there is no command after '--'. Add one.");
    argc = static_cast<int>(mark - argv);
  }
  const std::span words(argv + 1, argv + argc);
  refuse_misread_flags(words, flags_for(words));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    fail<UsageError>("{}. See 'tandem {}--help'.", printable(error.what(), 300), chosen_words(app));
  }
  for (const CommandEntry& entry : commands()) {
    if (chosen_words(app) != entry.name + " ") continue;
    entry.command->run();
    return 0;
  }
  std::fputs(app.help().c_str(), stderr);
  return kWrongUsage;
}

}  // namespace
}  // namespace tandem::cli

int main(int argc, char** argv) {
  using tandem::cli::kFailure;
  using tandem::cli::report;
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails as on a full disk.
  try {
    return tandem::cli::parse_and_run(argc, argv);
  } catch (const tandem::UsageError& error) {
    return report(tandem::cli::kWrongUsage, error.what());
  } catch (const std::bad_alloc&) {
    return report(kFailure, "out of memory. Try --weights q4, or a smaller model.");
  } catch (const std::exception& error) {
    return report(kFailure, error.what());
  }
}
