#include "text/jinja/string_ops.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "base/utf8.h"

namespace tandem::jinja {
namespace {

using Range = std::pair<size_t, size_t>;

template <class Predicate>
Range trim_range(std::string_view text, Side side, const Predicate& is_trimmed) {
  size_t begin = 0;
  size_t end = text.size();
  while (side != Side::right && begin < end && is_trimmed(begin)) begin = utf8::next(text, begin);
  while (side != Side::left && begin < end && is_trimmed(utf8::previous(text, end))) {
    end = utf8::previous(text, end);
  }
  Sandbox::spend_on_characters(text.size() - (end - begin));
  return {begin, end};
}

std::string reversed(std::string_view text) {
  Sandbox::spend_on_characters(text.size());
  return {text.rbegin(), text.rend()};
}

// Takes the first or the last word off `rest`, which has no space at that end.
std::string_view take_word(std::string_view& rest, Side from) {
  const auto [begin, end] =
      trim_range(rest, from, [&](size_t at) { return !is_python_space(utf8::decode(rest, at)); });
  const std::string_view word = from == Side::left ? rest.substr(0, begin) : rest.substr(end);
  rest = trimmed(rest.substr(begin, end - begin), from);
  return word;
}

bool is_cased(utf8proc_int32_t character) {
  const auto category = utf8proc_category(character);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

// Whether the character after `previous` becomes a capital. The first character has no `previous`.
bool wants_capital(Case style, char32_t previous, bool is_first) {
  switch (style) {
    case Case::lower:
      return false;
    case Case::upper:
      return true;
    case Case::capitalized:
      return is_first;
    case Case::title_method:
      return !is_cased(static_cast<utf8proc_int32_t>(previous));
    default:
      return is_first || is_python_space(previous) ||
             std::u32string_view(U"-({[<").find(previous) != kNowhere;
  }
}

bool is_line_break(char32_t character) {
  return std::u32string_view(U"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029").find(character) != kNowhere;
}

}  // namespace

bool is_python_space(char32_t character) {
  return utf8::is_space(character) || (character >= 0x1C && character <= 0x1F);
}

std::string_view trimmed(std::string_view text, Side side) {
  const auto [begin, end] =
      trim_range(text, side, [&](size_t at) { return is_python_space(utf8::decode(text, at)); });
  return text.substr(begin, end - begin);
}

size_t find_first(std::string_view text, std::string_view part, size_t from) {
  if (from > text.size() || part.size() > text.size() - from) return kNowhere;
  // Unlike string_view::find, memmem has no quadratic case.
  const void* match = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  const size_t at = match == nullptr ? kNowhere : static_cast<const char*>(match) - text.data();
  Sandbox::spend_on_bytes(4 * (std::min(at, text.size()) - from + part.size()));
  return at;
}

size_t find_last(std::string_view text, std::string_view part) {
  const size_t at = find_first(reversed(text), reversed(part));
  return at == kNowhere ? at : text.size() - at - part.size();
}

size_t byte_offset(const Value& text, size_t character) {
  const std::string_view bytes = text.view();
  if (text.length() == bytes.size()) return character;
  const size_t from_end = text.length() - character;
  Sandbox::spend_on_characters(std::min(character, from_end));
  size_t at = character <= from_end ? 0 : bytes.size();
  if (character <= from_end) {
    for (size_t i = 0; i < character; ++i) at = utf8::next(bytes, at);
  } else {
    for (size_t i = 0; i < from_end; ++i) at = utf8::previous(bytes, at);
  }
  return at;
}

Value substring(const Value& text, size_t begin_byte, size_t end_byte) {
  if (end_byte - begin_byte == text.view().size()) return text;
  return Value(text.string().slice(begin_byte, end_byte)).as_markup(text.is_markup());
}

Value strip(const Value& text, const Value& characters, Side side) {
  const std::string_view bytes = text.view();
  const auto [begin, end] = trim_range(bytes, side, [&](size_t at) {
    if (characters.is(Value::Type::none)) return is_python_space(utf8::decode(bytes, at));
    return find_first(characters.view(), bytes.substr(at, utf8::next(bytes, at) - at)) != kNowhere;
  });
  return substring(text, begin, end);
}

Value split(const Value& text, const Value& separator, Integer count, Side from) {
  const std::string_view bytes = text.view();
  std::vector<Value> parts;
  const auto add = [&](size_t begin, size_t size) {
    parts.emplace_back(text.string().slice(begin, begin + size));
  };
  if (separator.is(Value::Type::none)) {
    for (std::string_view rest = trimmed(bytes, from); !rest.empty();) {
      const bool is_last = count == static_cast<Integer>(parts.size());
      const std::string_view word = is_last ? std::exchange(rest, {}) : take_word(rest, from);
      add(word.data() - bytes.data(), word.size());
    }
  } else {
    if (separator.view().empty()) fault("cannot split on an empty separator");
    // Splitting from the right is splitting the mirror image from the left.
    const bool mirrored = from == Side::right;
    const std::string haystack = mirrored ? reversed(bytes) : std::string(bytes);
    const std::string needle =
        mirrored ? reversed(separator.view()) : std::string(separator.view());
    Sandbox::spend_on_bytes(needle.size());
    for (size_t begin = 0; begin <= bytes.size();) {
      const bool is_last = count == static_cast<Integer>(parts.size());
      const size_t end =
          std::min(is_last ? kNowhere : find_first(haystack, needle, begin), bytes.size());
      add(mirrored ? bytes.size() - end : begin, end - begin);
      begin = end + needle.size();
    }
  }
  if (from == Side::right) std::reverse(parts.begin(), parts.end());
  return Value(std::move(parts));
}

Value replace(const Value& text, const Value& old, const Value& replacement, Integer count) {
  const std::string_view bytes = text.view();
  const MarkedText& inserted = replacement.string();
  TextBuilder out;
  size_t done = 0;
  size_t from = 0;
  for (Integer replaced = 0; replaced != count; ++replaced) {
    const size_t at = find_first(bytes, old.view(), from);
    if (at == kNowhere) break;
    out.append(text.string(), done, at);
    out.append(inserted);
    done = at + old.view().size();
    from = old.view().empty() ? utf8::next(bytes, at) : done;
  }
  out.append(text.string(), done, bytes.size());
  return out.finish();
}

std::vector<Value> split_lines(const Value& text, bool keep_ends) {
  const std::string_view bytes = text.view();
  Sandbox::spend_on_characters(bytes.size());
  std::vector<Value> lines;
  size_t begin = 0;
  for (size_t at = 0; at < bytes.size();) {
    const size_t next = bytes.substr(at).starts_with("\r\n") ? at + 2 : utf8::next(bytes, at);
    if (is_line_break(utf8::decode(bytes, at))) {
      lines.push_back(substring(text, begin, keep_ends ? next : at));
      begin = next;
    }
    at = next;
  }
  if (begin < bytes.size()) lines.push_back(substring(text, begin, bytes.size()));
  return lines;
}

Value join(const std::vector<Value>& texts, const Value& separator) {
  TextBuilder out;
  for (const Value& text : texts) {
    if (&text != texts.data()) out.append(separator.string());
    out.append(text.string());
  }
  return out.finish();
}

Value change_case(const Value& text, Case style) {
  const std::string_view bytes = text.view();
  Sandbox::spend_on_characters(4 * bytes.size());
  MarkedText result;
  char32_t previous = 0;
  for (size_t at = 0; at < bytes.size(); at = utf8::next(bytes, at)) {
    const bool capital = wants_capital(style, previous, at == 0);
    previous = utf8::decode(bytes, at);
    const auto character = static_cast<utf8proc_int32_t>(previous);
    const Origin origin = text.string().origin(at, utf8::next(bytes, at));
    if (capital && previous == U'\u00DF') {
      result.append(style == Case::upper || style == Case::title_filter ? "SS" : "Ss", origin);
    } else {
      result.append(
          utf8::encode(capital ? utf8proc_toupper(character) : utf8proc_tolower(character)),
          origin);
    }
  }
  return Value(std::move(result)).as_markup(text.is_markup());
}

bool has_only_case(const Value& text, Case style) {
  const Case other = style == Case::lower ? Case::upper : Case::lower;
  return equal(text, change_case(text, style)) && !equal(text, change_case(text, other));
}

Value pad(const Value& text, Integer width, const Value& fill, Side side) {
  if (utf8::count(fill.view()) != 1) fault("the fill must be one character");
  const auto length = static_cast<Integer>(text.length());
  if (width <= length) return text;
  const Integer missing = width - length;
  // Python puts the odd character on the left only if the width is odd too.
  const Integer centred = missing / 2 + (missing & width & 1);
  const Integer left = side == Side::left ? missing : side == Side::right ? 0 : centred;
  TextBuilder out;
  out.repeat(fill.view(), left, fill.string().origin());
  out.append(text.string());
  out.repeat(fill.view(), missing - left, fill.string().origin());
  return out.finish();
}

Value escape_html(const Value& text) {
  if (text.is_markup()) return text;
  constexpr std::string_view kSpecial = "&<>'\"";
  constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  const std::string_view bytes = text.view();
  Sandbox::spend_on_characters(bytes.size());
  TextBuilder out;
  size_t done = 0;
  for (size_t at = 0; (at = bytes.find_first_of(kSpecial, done)) != kNowhere; done = at + 1) {
    out.append(text.string(), done, at);
    out.append(kEntities[kSpecial.find(bytes[at])], text.string().origin(at, at + 1));
  }
  out.append(text.string(), done, bytes.size());
  return out.finish().as_markup();
}

}  // namespace tandem::jinja
