#include "text/grammar/duplicates.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>

#include "base/hashing.h"
#include "text/jinja/json_input.h"
#include "text/tool_formats/gemma.h"

namespace tandem::grammar {
namespace {

enum Seed : uint16_t { kStringSeed = 256, kNumberSeed, kScalarEndSeed, kKeySeed };

uint64_t joined_hash(uint64_t first, uint64_t second) {
  const std::array both{first, second};
  return checksum(bytes_of(both));
}

// JSON parsers keep an integer exact, and round any other number to a double.
uint64_t number_hash(std::string_view text) {
  long double exact = 0;
  double rounded = 0;
  std::from_chars(text.begin(), text.end(), rounded);
  const bool is_integer = text.find_first_of(".eE") == std::string_view::npos;
  if (is_integer) std::from_chars(text.begin(), text.end(), exact);
  const double rest = is_integer ? static_cast<double>(exact - rounded) : 0;
  return joined_hash(joined_hash(kNumberSeed, std::bit_cast<uint64_t>(rounded + 0.0)),
                     std::bit_cast<uint64_t>(rest + 0.0));
}

// The first half of a surrogate pair is not a whole escape.
bool is_whole_escape(std::string_view escape) {
  if (escape.size() != 6) return escape.size() == 12 || (escape.size() == 2 && escape[1] != 'u');
  unsigned unit = 0;
  std::from_chars(escape.begin() + 2, escape.end(), unit, 16);
  return unit >> 10 != 0xD800 >> 10;
}

}  // namespace

bool DuplicateCheck::may_repeat() const {
  return std::ranges::any_of(levels_, [](const Level& level) { return !level.alike.empty(); });
}

bool DuplicateCheck::read(char byte, Grammar::Unique opens) {
  follows_new_entry_ = false;
  if (levels_.empty()) {
    is_gemma_ = opens == Grammar::Unique::gemma;
    if (opens != Grammar::Unique::no) open(byte, true);
    return true;
  }
  if (in_string_) return read_in_string(byte);
  if (std::string_view("[]{},: \t\n").find(byte) != std::string_view::npos) {
    return end_scalar() && read_punctuation(byte, opens != Grammar::Unique::no);
  }
  const bool starts_number = scalar_ == 0 && (byte == '-' || (byte >= '0' && byte <= '9'));
  if (!pending_.empty() || byte == (is_gemma_ ? '<' : '"') ||
      (starts_number && !levels_.back().in_key)) {
    pending_ += byte;
  } else {
    add_to_scalar(byte);
  }
  if (pending_ == (is_gemma_ ? gemma::kQuote : "\"")) {
    pending_.clear();
    in_string_ = true;
    scalar_ = kStringSeed;
    record(scalar_);
  }
  return true;
}

bool DuplicateCheck::read_in_string(char byte) {
  pending_ += byte;
  const std::string_view quote = is_gemma_ ? gemma::kQuote : "\"";
  if (pending_ == quote) {
    pending_.clear();
    in_string_ = false;
    return end_scalar();
  }
  if (!is_gemma_ && pending_.starts_with('\\')) {
    if (!is_whole_escape(pending_)) return true;
    const auto text = jinja::JsonReader("An escape").read('"' + pending_ + '"');
    for (const char each : text.value().view()) add_to_scalar(each);
    pending_.clear();
  }
  for (; !quote.starts_with(pending_); pending_.erase(0, 1)) add_to_scalar(pending_.front());
  return true;
}

bool DuplicateCheck::read_punctuation(char byte, bool opens_unique) {
  Level& level = levels_.back();
  if (byte == '[' || byte == '{') {
    record(byte);
    // A JSON parser drops all but the last of a repeated key, which could hide a repeated item.
    open(byte, opens_unique || byte == '{');
  } else if (byte == ']' || byte == '}') {
    const uint64_t hash = joined_hash(byte, level.count);
    levels_.pop_back();
    return levels_.empty() || end_entry(hash);
  } else if (byte == ',') {
    follows_new_entry_ = !may_repeat();
    level.in_key = level.is_object;
    if (!level.earlier) return true;
    for (const auto& entry : *level.earlier) level.alike.push_back(entry.get());
  }
  return true;
}

void DuplicateCheck::open(char bracket, bool is_unique) {
  Level& level = levels_.emplace_back();
  level.is_object = level.in_key = bracket == '{';
  level.is_unique = is_unique;
}

void DuplicateCheck::add_to_scalar(char byte) {
  scalar_ = joined_hash(scalar_, static_cast<uint8_t>(byte));
  record(scalar_);
}

// Each open level records the hash, combined with the path from its own entry down to here.
void DuplicateCheck::record(uint64_t hash) {
  for (size_t depth = levels_.size(); depth-- > 0;) {
    Level& level = levels_[depth];
    if (level.is_unique && level.is_object == level.in_key) {
      level.current.push_back(hash);
      std::erase_if(level.alike,
                    [&](const Hashes* entry) { return !std::ranges::binary_search(*entry, hash); });
    }
    hash = joined_hash(hash, level.in_key      ? uint64_t{kKeySeed}
                             : level.is_object ? level.key
                                               : level.count);
  }
}

bool DuplicateCheck::end_scalar() {
  if (scalar_ == 0 && pending_.empty()) return true;
  const uint64_t hash =
      pending_.empty() ? joined_hash(scalar_, kScalarEndSeed) : number_hash(pending_);
  scalar_ = 0;
  pending_.clear();
  return end_entry(hash);
}

// `hash` is the final hash of a key or of a value.
bool DuplicateCheck::end_entry(uint64_t hash) {
  record(hash);
  Level& level = levels_.back();
  if (!level.alike.empty()) return false;
  if (!level.current.empty()) {
    std::ranges::sort(level.current);
    Entries entries = level.earlier ? *level.earlier : Entries();
    entries.push_back(std::make_shared<const Hashes>(std::exchange(level.current, {})));
    level.earlier = std::make_shared<const Entries>(std::move(entries));
  }
  if (std::exchange(level.in_key, false)) {
    level.key = hash;
  } else {
    ++level.count;
  }
  return true;
}

}  // namespace tandem::grammar
