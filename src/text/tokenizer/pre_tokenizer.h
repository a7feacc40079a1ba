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

// Cuts text into the words within which tokens merge. Each step takes the last one's pieces.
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
  // Starts a piece at each `text`, which is not empty. Far faster than a Split on short words.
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
