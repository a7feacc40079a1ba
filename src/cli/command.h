#pragma once

#include <cstdint>
#include <functional>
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

    // Stores the value of any flag but a switch. Text that is not the expected number is a
    // UsageError.
    void store(const std::string& text) const;
  };

  // The returned reference is valid until the next call.
  template <class Value>
  Flag& add(std::string names, Value& target, std::string help, std::string value_name = "") {
    return flags_.emplace_back(
        Flag{std::move(names), std::move(help), &target, std::move(value_name), {}, false});
  }

  template <class Names>
  void add_model(Names& target) {
    add("MODEL", target,
        "A Hugging Face id (owner/name, owner/name@revision, owner/name:Q4_K_M), a folder or a "
        ".gguf file")
        .required = true;
  }

  [[nodiscard]] const std::vector<Flag>& all() const { return flags_; }

 private:
  std::vector<Flag> flags_;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Flags& flags) = 0;
  // Returns where to put the arguments after "--", if they belong to another program.
  virtual std::vector<std::string>* tail() { return nullptr; }
  // Throws Error (exit status 1) or UsageError (2).
  virtual void run() = 0;
};

struct CommandEntry {
  std::string name;  // "bench engine" is `engine` in the group `bench`.
  std::string summary;
  std::unique_ptr<Command> command;
};

std::vector<CommandEntry>& commands();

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
