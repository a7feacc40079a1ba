#include "cli/flags/misread_flags.h"

#include <algorithm>

#include "base/error.h"

namespace tandem::cli {
namespace {

const Flags::Flag* flag_named(const Flags& flags, std::string_view name) {
  const auto found = std::ranges::find_if(flags.all(), [&](const Flags::Flag& flag) {
    return ("," + flag.names + ",").find(fmt::format(",{},", name)) != std::string::npos;
  });
  return found == flags.all().end() ? nullptr : &*found;
}

}  // namespace

void refuse_misread_flags(std::span<char* const> words, const Flags& flags) {
  for (size_t index = 0; index < words.size(); ++index) {
    const std::string_view word = words[index];
    if (word == "--") return;
    if (!word.starts_with('-')) continue;
    if (const Flags::Flag* flag = flag_named(flags, word)) {
      if (!std::holds_alternative<bool*>(flag->target)) ++index;  // Its value may be any text.
      continue;
    }
    const std::string_view name = word.substr(0, word.find('='));
    if (name == "-help") return;
    if (flag_named(flags, fmt::format("-{}", name)) != nullptr) {
      fail<UsageError>("there is no flag {0}. Write it as -{0}.", name);
    }
    if (word.starts_with("-h") && word != "-h") {
      fail<UsageError>("there is no flag {}. {}", printable(name),
                       word.starts_with("-hf") ? "Give the model by itself, as owner/name:Q4_K_M."
                                               : "--help lists the flags.");
    }
    const bool has_value = index + 1 < words.size() && *words[index + 1] != '-';
    if (word == "-h" && has_value && flag_named(flags, "--host") != nullptr) {
      fail<UsageError>("-h asks for help, and takes no value. For an address, use --host.");
    }
  }
}

}  // namespace tandem::cli
