#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tandem::cli {

// A command's flags, as plain data, so that only main.cpp has to compile CLI11.
class Flags {
 public:
  struct Flag {
    std::string names;  // Such as "-p,--prompt", or "MODEL" for a positional argument.
    std::string help;
    std::variant<bool*, std::string*, std::optional<std::string>*, std::optional<int64_t>*,
                 std::optional<double>*, std::vector<std::string>*>
        target;
    std::string value_name;  // The help's placeholder for the value, such as "FILE".
    std::vector<std::string> choices;
    bool required = false;
    std::string nickname;  // Such as "-tp", which CLI11 cannot take as a name.

    [[nodiscard]] std::vector<std::string> spellings() const;  // Such as "-p" and "--prompt".
    [[nodiscard]] std::string main_name() const;  // The first long name, if it has one.
    [[nodiscard]] bool is_positional() const { return !names.starts_with('-'); }
    [[nodiscard]] bool is_switch() const { return std::holds_alternative<bool*>(target); }
    [[nodiscard]] bool is_list() const {
      return std::holds_alternative<std::vector<std::string>*>(target);
    }

    // Stores the value of any flag but a switch. Text that is not the expected number is a
    // UsageError.
    void store(const std::string& text) const;
  };

  // The returned reference is valid until the next call.
  template <class Value>
  Flag& add(std::string names, Value& target, std::string help, std::string value_name = "") {
    return flags_.emplace_back(
        Flag{std::move(names), std::move(help), &target, std::move(value_name), {}, false, {}});
  }

  template <class Names>
  void add_model(Names& target) {
    add("MODEL", target,
        "A Hugging Face id (owner/name, owner/name@revision, owner/name:Q4_K_M), a folder or a "
        ".gguf file")
        .required = true;
  }

  [[nodiscard]] const std::vector<Flag>& all() const { return flags_; }
  // Returns the flag that has this spelling, or null.
  [[nodiscard]] const Flag* find(std::string_view name) const;

 private:
  std::vector<Flag> flags_;
};

// A flag with its values, or a positional argument, whose flag is empty.
struct Argument {
  std::string flag;
  std::vector<std::string> values;
};
using Arguments = std::vector<Argument>;

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Flags& flags) = 0;
  // Returns where to put the arguments after "--", if they belong to another program.
  virtual std::vector<std::string>* tail() { return nullptr; }
  // Turns the arguments after the command's name into ones that `flags` can parse.
  virtual void rewrite(Arguments& /*arguments*/, const Flags& /*flags*/) {}
  // Throws Error (exit status 1) or UsageError (2).
  virtual void run() = 0;
};

struct CommandEntry {
  std::string name;  // "bench engine" is `engine` in the group `bench`.
  std::string summary;
  std::unique_ptr<Command> command;

  [[nodiscard]] Flags flags() const;
};

inline constexpr std::string_view kProgramSummary = "serves open models on the CPUs that you have";

std::vector<CommandEntry>& commands();

// Returns the words that may follow `group` ("bench", or "" for the program itself), each with its
// summary.
std::map<std::string, std::string> commands_in(std::string_view group);

// Splits a list such as "-p,--prompt" at its commas.
std::vector<std::string> split_names(std::string_view list);

// Each command's file defines one: `const Registration<Pull> kPull("pull", "Download a model");`
template <class Kind>
struct Registration {
  Registration(const char* name, const char* summary) {
    commands().push_back({name, summary, std::make_unique<Kind>()});
  }
};

// Writes to standard output and flushes. A failed write is an Error.
void print(std::string_view text);

}  // namespace tandem::cli
