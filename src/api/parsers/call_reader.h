#pragma once

#include <memory>
#include <optional>
#include <string>

#include "api/parsers/output_parser.h"

namespace tandem::api {

constexpr bool is_blank(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

// Reads the calls that follow one of a format's starts, a byte at a time.
class CallReader {
 public:
  struct Found {
    std::optional<std::string> name;  // A new call begins.
    std::string arguments;
    bool completes = false;  // The call has all its arguments.
    // The reader is done. This much of what it got is no part of a call, and is read as text.
    std::optional<std::string> rest;
  };

  virtual ~CallReader() = default;
  virtual void read(char byte, Found& found) = 0;
};

std::unique_ptr<CallReader> make_json_call_reader(ToolFormat format);
std::unique_ptr<CallReader> make_xml_call_reader(const ParseRules& rules);
std::unique_ptr<CallReader> make_gemma_call_reader();
// Whichever of those reads the rules' tools.
std::unique_ptr<CallReader> make_call_reader(const ParseRules& rules);

// Takes the start of a string's `text`, and spells it as within JSON's quotes. What could still
// become one of its `endings` stays, unless it `ends`, which also closes the quotes.
std::string take_string_part(std::string& text, bool ends,
                             std::initializer_list<std::string_view> endings);

// Passes over white space, and then tells which of some words comes.
class Expectation {
 public:
  // Empty while it is in doubt, and absent if it is none of them.
  std::optional<std::string_view> read(char byte, std::initializer_list<std::string_view> words) {
    if (seen_.empty() && is_blank(byte)) return "";
    seen_ += byte;
    for (const std::string_view word : words) {
      if (!word.starts_with(seen_)) continue;
      if (word.size() > seen_.size()) return "";
      seen_.clear();
      return word;
    }
    return std::nullopt;
  }
  [[nodiscard]] const std::string& seen() const { return seen_; }

 private:
  std::string seen_;
};

}  // namespace tandem::api
