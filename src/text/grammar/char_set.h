#pragma once

#include <compare>
#include <optional>
#include <string_view>
#include <vector>

namespace tandem::grammar {

// A set of Unicode characters. It never holds a surrogate.
class CharSet {
 public:
  struct Range {
    char32_t first;
    char32_t last;

    auto operator<=>(const Range&) const = default;
  };
  static constexpr char32_t kLast = 0x10FFFF;

  CharSet() = default;
  explicit CharSet(std::vector<Range> ranges);
  CharSet(char32_t first, char32_t last) : CharSet(std::vector{Range{first, last}}) {}
  static CharSet all() { return {0, kLast}; }
  static CharSet of(std::u32string_view characters);
  // Returns a Unicode general category, such as "Lu", or all those that start with one letter.
  static std::optional<CharSet> category(std::string_view name);

  [[nodiscard]] const std::vector<Range>& ranges() const { return ranges_; }
  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  [[nodiscard]] bool contains(char32_t character) const;

  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  CharSet operator~() const;
  auto operator<=>(const CharSet&) const = default;

 private:
  std::vector<Range> ranges_;  // They are ascending and disjoint.
};

}  // namespace tandem::grammar
