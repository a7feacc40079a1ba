#include "text/grammar/char_set.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>
#include <string>

namespace tandem::grammar {
namespace {

constexpr CharSet::Range kSurrogates{0xD800, 0xDFFF};

std::map<std::string_view, std::vector<CharSet::Range>> list_categories() {
  std::map<std::string_view, std::vector<CharSet::Range>> categories;
  const auto category_of = [](char32_t c) { return utf8proc_category(static_cast<int32_t>(c)); };
  for (char32_t first = 0, end = 0; first <= CharSet::kLast; first = end) {
    const utf8proc_category_t own = category_of(first);
    while (end <= CharSet::kLast && category_of(end) == own) ++end;
    categories[utf8proc_category_string(static_cast<int32_t>(first))].push_back({first, end - 1});
  }
  return categories;
}

}  // namespace

CharSet::CharSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  const auto add = [&](char32_t first, char32_t last) {
    if (first > last) return;
    if (ranges_.empty() || first > ranges_.back().last + 1) ranges_.push_back({first, last});
    ranges_.back().last = std::max(ranges_.back().last, last);
  };
  for (const auto& [first, last] : ranges) {
    add(first, std::min<char32_t>(last, kSurrogates.first - 1));
  }
  for (const auto& [first, last] : ranges) {
    add(std::max<char32_t>(first, kSurrogates.last + 1), last);
  }
}

CharSet CharSet::of(std::u32string_view characters) {
  std::vector<Range> ranges;
  for (const char32_t character : characters) ranges.push_back({character, character});
  return CharSet(std::move(ranges));
}

std::optional<CharSet> CharSet::category(std::string_view name) {
  static const auto categories = list_categories();
  std::vector<Range> ranges;
  for (const auto& [category, own] : categories) {
    if (category.starts_with(name)) ranges.insert(ranges.end(), own.begin(), own.end());
  }
  if (name.empty() || ranges.empty()) return std::nullopt;
  return CharSet(std::move(ranges));
}

bool CharSet::contains(char32_t character) const {
  const auto found = std::ranges::lower_bound(ranges_, character, {}, &Range::last);
  return found != ranges_.end() && found->first <= character;
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

CharSet CharSet::operator~() const {
  std::vector<Range> gaps;
  char32_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) gaps.push_back({next, first - 1});
    next = last + 1;
  }
  gaps.push_back({next, kLast});
  return CharSet(std::move(gaps));
}

}  // namespace tandem::grammar
