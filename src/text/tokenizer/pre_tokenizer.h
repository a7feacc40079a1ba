#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/regex.h"

namespace tandem {

inline constexpr std::string_view kGpt2Pattern =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Kimi's pattern is o200k's, except that Chinese characters form words of their own.
inline constexpr std::string_view kKimiPattern =
    R"(\p{Han}+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+(?i:'(?:[stmd]|re|ve|ll))?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*(?i:'(?:[stmd]|re|ve|ll))?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// Unicode's punctuation, and the symbols of ASCII.
inline constexpr std::string_view kPunctuationClass = R"([\p{P}$+<=>^`|~])";

// Splits text into words, across which tokens never merge. Each step splits the previous step's
// pieces.
class PreTokenizer {
 public:
  using Sink = std::function<void(std::string_view word)>;

  // What becomes of the matches.
  enum class Behavior : uint8_t { isolated, removed, with_previous, with_next, contiguous };
  struct Split {
    Regex pattern;
    Behavior behavior = Behavior::isolated;
    bool invert = false;
  };
  // Cuts at white space, which is dropped.
  struct SplitWords {
    bool isolate_punctuation = false;
  };
  // Starts a piece at each `text`, which must not be empty. On short words this is far faster than
  // a Split.
  struct SplitBefore {
    std::string text;
  };
  // Puts `text` before a piece that does not begin with it.
  struct Prefix {
    std::string text;
    bool first_piece_only = false;
  };
  struct ReplaceSpaces {
    std::string replacement;
  };
  struct ToByteLevel {};
  using Step = std::variant<Split, SplitWords, SplitBefore, Prefix, ReplaceSpaces, ToByteLevel>;

  void add(Step step);
  [[nodiscard]] bool is_byte_level() const;

  // `starts_input` says that nothing, not even an added token, came before the text.
  void split(std::string_view text, bool starts_input, const Sink& sink) const {
    run(0, text, starts_input, sink);
  }

 private:
  void run(size_t index, std::string_view text, bool starts_input, const Sink& sink) const;

  std::vector<Step> steps_;
};

}  // namespace tandem
