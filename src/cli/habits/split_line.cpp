#include "cli/habits/split_line.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/files.h"
#include "cli/habits/mistakes.h"
#include "cli/habits/peer_flags.h"
#include "hub/model_id.h"
#include "hub/ollama_store.h"
#include "hub/resolve.h"

namespace tandem::cli {
namespace {

bool is_letter(char letter) { return std::isalpha(static_cast<unsigned char>(letter)) != 0; }

// "-", "-5" and "- a list" are not written as flags are.
bool looks_like_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && (word[1] == '-' || is_letter(word[1]));
}

bool is_damaged_flag(std::string_view word) {
  const auto starts = [&](std::string_view start) { return word.starts_with(start); };
  constexpr std::string_view kStarts[]{"\u2010", "\u2011", "\u2012", "\u2013", "\u2014", "\u2212",
                                       "\uff0d", "\u00a0", "\u200b", " -",     "\t-",    "\n-"};
  return std::ranges::any_of(kStarts, starts);
}

// What follows a name may be a key, so no message repeats it.
std::string shown_name(const std::string& word) {
  return printable(word.substr(0, word.find_first_of("=: ", word.find_first_not_of(' '))));
}

std::string flag_name(const std::string& word) {
  std::string name = word.substr(0, word.find('='));
  std::ranges::replace(name, '_', '-');
  return name;
}

class Splitter {
 public:
  Splitter(std::span<const std::string> words, const Flags& flags, std::string_view command)
      : rest_(words), flags_(flags), command_(command) {}

  Arguments split() && {
    while (!rest_.empty() && rest_.front() != "--") {
      const std::string word = take();
      if (!looks_like_flag(word)) {
        arguments_.push_back({"", {word}});
      } else if (asks_for_help(word)) {
        return {{"--help", {}}};
      } else if (!command_.empty() || word != "--version") {
        arguments_.push_back(read_flag(word));
      }
    }
    for (size_t i = 1; i < rest_.size(); ++i) arguments_.push_back({"", {rest_[i]}});
    if (rest_.empty()) return_last_value();
    return std::move(arguments_);
  }

 private:
  using Takes = PeerFlag::Takes;

  [[nodiscard]] const PeerFlag* peer(std::string_view name) const {
    return command_ == "serve" ? find_peer_flag(name) : nullptr;
  }
  [[nodiscard]] bool is_known(std::string_view name) const {
    return flags_.find(name) != nullptr || peer(name) != nullptr;
  }
  [[nodiscard]] bool value_follows() const {
    return !rest_.empty() && !looks_like_flag(rest_.front());
  }

  std::string take() {
    std::string word = rest_.front();
    rest_ = rest_.subspan(1);
    if (flags_.find("--api-key") != nullptr && is_damaged_flag(word)) {
      fail<UsageError>("'{}' starts with a space or an odd dash. Type the flag again, with '--'.",
                       shown_name(word));
    }
    return word;
  }

  [[nodiscard]] bool asks_for_help(const std::string& word) const {
    if (word == "-h" && value_follows() && flags_.find("--host") != nullptr)
      fail<UsageError>("-h asks for help, and takes no value. For an address, use --host.");
    return word == "-h" || word == "-help" || flag_name(word) == "--help";
  }

  Argument read_flag(const std::string& word) {
    Argument argument{flag_name(word), {}};
    if (!is_known(argument.flag)) return read_attached_value(word);
    if (word.size() > argument.flag.size())
      argument.values = {word.substr(argument.flag.size() + 1)};

    const Flags::Flag* own = flags_.find(argument.flag);
    if (own != nullptr && argument.flag == own->nickname) argument.flag = own->main_name();
    const Takes takes = own == nullptr     ? peer(argument.flag)->takes
                        : own->is_switch() ? Takes::nothing
                                           : Takes::value;
    if (argument.values.empty() && takes == Takes::value) {
      check_value_of(argument.flag, own != nullptr && own->value_name == "TEXT");
      argument.values = {take()};
    } else if (argument.values.empty() && takes == Takes::optional_value && value_follows()) {
      argument.values = {take()};
    }
    while (own != nullptr && own->is_list() && value_follows()) {
      // systemd and zsh pass a comment on, and each of its words would be a key.
      if (rest_.front().starts_with('#'))
        fail<UsageError>("{} has taken a comment as further values. Remove it.", argument.flag);
      argument.values.push_back(take());
    }
    return argument;
  }

  void check_value_of(const std::string& flag, bool is_any_text) const {
    if (rest_.empty()) fail<UsageError>("{} needs a value. Add one.", flag);
    if (is_any_text || !(rest_.front().starts_with("--") || is_known(flag_name(rest_.front()))))
      return;
    fail<UsageError>("{0} needs a value, and a flag follows it. Add one, or write {0}=VALUE.",
                     flag);
  }

  // Reads a word such as "-t4". "-prompt=Hi" is not -p with the value "rompt=Hi".
  [[nodiscard]] Argument read_attached_value(const std::string& word) const {
    const std::string name = shown_name(word);
    if (name.size() > 2 && is_known(name))
      fail<UsageError>("{0} and its value are one word. Make them two, or write {0}=VALUE.", name);
    if (flags_.find("-" + name) != nullptr)
      fail<UsageError>("there is no flag {0}. Write it as -{0}.", name);
    const Flags::Flag* flag = flags_.find(word.substr(0, 2));
    if (flag == nullptr || flag->is_switch() ||
        (std::holds_alternative<std::optional<int64_t>*>(flag->target) && is_letter(word[2]))) {
      fail<UsageError>("there is no flag {}. {}", name, flag_suggestion(name, flags_, command_));
    }
    return {word.substr(0, 2), {word.substr(2)}};
  }

  // In "--api-key KEY MODEL", the list has taken the model too.
  void return_last_value() {
    if (arguments_.empty() || arguments_.back().values.size() < 2) return;
    // A server can do without a model, so there the word has to look like one.
    const std::string& word = arguments_.back().values.back();
    const bool is_served = command_ == "serve" && arguments_.back().flag != "--models-dir" &&
                           (may_be_model(word) || word.starts_with('/') || word.starts_with('.'));
    const auto is_required = [&](const Flags::Flag& flag) {
      return flag.is_positional() && (flag.required || is_served);
    };
    const auto may_be_positional = [&](const Argument& argument) {
      const PeerFlag* theirs = peer(argument.flag);
      return argument.flag.empty() || argument.flag == "--config" ||
             (theirs != nullptr && theirs->becomes == kModelName);
    };
    if (std::ranges::count_if(arguments_, may_be_positional) >=
        std::ranges::count_if(flags_.all(), is_required)) {
      return;
    }
    Argument last{"", {arguments_.back().values.back()}};
    arguments_.back().values.pop_back();
    // In "--api-key $UNSET A B", the first model would be the key.
    if (arguments_.back().flag == "--api-key" && may_be_model(arguments_.back().values.front()))
      fail<UsageError>("--api-key has taken what may be a model. Put the models before it.");
    arguments_.push_back(std::move(last));
  }

  std::span<const std::string> rest_;
  const Flags& flags_;
  std::string_view command_;
  Arguments arguments_;
};

}  // namespace

bool may_be_model(const std::string& word) {
  return word.ends_with(".gguf") || is_listed(word) || hub::ModelId::parse(hub_name(word)) ||
         hub::find_ollama_model(word);
}

Arguments split_line(std::span<const std::string> words, const Flags& flags,
                     std::string_view command) {
  return Splitter(words, flags, command).split();
}

std::vector<std::string> join_line(const Arguments& arguments, const Flags& flags) {
  std::vector<std::string> words;
  std::vector<std::string> positional;
  for (const Argument& argument : arguments) {
    if (argument.values.empty()) words.push_back(argument.flag);
    for (const std::string& value : argument.values) {
      if (argument.flag.empty()) {
        positional.push_back(value);
      } else if (flags.find(argument.flag)->is_switch()) {
        words.push_back(argument.flag + "=" + value);
      } else {
        words.insert(words.end(), {argument.flag, value});
      }
    }
  }
  if (!positional.empty()) words.emplace_back("--");
  words.insert(words.end(), positional.begin(), positional.end());
  return words;
}

}  // namespace tandem::cli
