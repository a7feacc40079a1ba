#include "text/jinja/print.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>

#include "base/utf8.h"

namespace tandem::jinja {
namespace {

using Type = Value::Type;

// fmt, like Python, prints the shortest exact digits and turns to an exponent at 1e-5 and 1e16.
std::string real_text(double value) {
  if (std::isnan(value)) return "nan";
  std::string text = fmt::format("{}", value);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

std::string scalar_text(const Value& value) {
  if (value.is(Type::none)) return "None";
  if (value.is(Type::boolean)) return value.truthy() ? "True" : "False";
  if (value.is(Type::integer)) return fmt::format("{}", value.integer());
  if (value.is(Type::real)) return real_text(value.number());
  return value.is(Type::undefined) ? "Undefined" : fmt::format("<{}>", value.type_name());
}

// `escape` returns a character's escaped form, or nothing if the character needs no escape.
template <class Escape>
void write_quoted(TextBuilder& out, const MarkedText& text, std::string_view quote,
                  const Escape& escape) {
  const std::string_view bytes = text.view();
  Sandbox::spend_on_characters(bytes.size());
  out.append(quote, Origin::request);
  size_t done = 0;
  for (size_t at = 0; at < bytes.size(); at = utf8::next(bytes, at)) {
    const std::string escaped = escape(static_cast<uint32_t>(utf8::decode(bytes, at)));
    if (escaped.empty()) continue;
    out.append(text, done, at);
    done = utf8::next(bytes, at);
    out.append(escaped, text.origin(at, done));
  }
  out.append(text, done, bytes.size());
  out.append(quote, Origin::request);
}

std::string common_escape(uint32_t character, char quote) {
  if (character == '\\' || character == static_cast<uint32_t>(quote)) {
    return {'\\', static_cast<char>(character)};
  }
  return character == '\n' ? "\\n" : character == '\r' ? "\\r" : character == '\t' ? "\\t" : "";
}

std::string python_escape(uint32_t character, char quote) {
  if (std::string common = common_escape(character, quote); !common.empty()) return common;
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  // The separator and "other" categories are the last in utf8proc's enum.
  if (character == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS)) {
    return {};
  }
  if (character < 0x100) return fmt::format("\\x{:02x}", character);
  if (character < 0x10000) return fmt::format("\\u{:04x}", character);
  return fmt::format("\\U{:08x}", character);
}

std::string json_escape(uint32_t character, bool ensure_ascii) {
  if (std::string common = common_escape(character, '"'); !common.empty()) return common;
  if (character == '\b') return "\\b";
  if (character == '\f') return "\\f";
  if (character >= 0x20 && (character < 0x7F || !ensure_ascii)) return {};
  if (character < 0x10000) return fmt::format("\\u{:04x}", character);
  character -= 0x10000;
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + (character >> 10), 0xDC00 + character % 1024);
}

void write_repr(TextBuilder& out, const Value& value) {
  const auto put = [&](std::string_view text) { out.append(text, Origin::request); };
  std::string_view separator;
  if (value.is(Type::string)) {
    const auto has = [&](char quote) { return value.view().find(quote) != std::string::npos; };
    const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
    write_quoted(out, value.string(), quote, [&](auto c) { return python_escape(c, quote[0]); });
  } else if (value.is_indexable_list()) {
    const bool is_tuple = value.sequence() == Value::Sequence::tuple;
    put(is_tuple ? "(" : "[");
    for (const Value& item : value.items()) {
      put(std::exchange(separator, ", "));
      write_repr(out, item);
    }
    put(!is_tuple ? "]" : value.length() == 1 ? ",)" : ")");
  } else if (value.is(Type::dict)) {
    put("{");
    for (const auto& [key, item] : value.dict().entries()) {
      put(std::exchange(separator, ", "));
      write_repr(out, key);
      put(": ");
      write_repr(out, item);
    }
    put("}");
  } else if (value.is(Type::list)) {
    fault("cannot print a {}; pass it through the filter 'list'", value.type_name());
  } else {
    put(scalar_text(value));
  }
}

class PythonJsonWriter {
 public:
  PythonJsonWriter(TextBuilder& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value, size_t depth) {
    if (value.is(Type::string)) {
      write_quoted(out_, value.string(), "\"",
                   [&](auto character) { return json_escape(character, style_.ensure_ascii); });
    } else if (value.is_indexable_list()) {
      write_each("[]", value.items(), depth, [&](const Value& item) { write(item, depth + 1); });
    } else if (value.is(Type::dict)) {
      write_each("{}", ordered(value.dict()), depth, [&](const Dict::Entry* entry) {
        const Value& key = entry->first;
        write(key.is(Type::string) ? key : Value::text(scalar(key)), depth);
        put(style_.key_separator);
        write(entry->second, depth + 1);
      });
    } else {
      put(scalar(value));
    }
  }

 private:
  static std::string scalar(const Value& value) {
    value.require_defined();
    if (value.is(Type::none)) return "null";
    if (value.is(Type::boolean)) return value.truthy() ? "true" : "false";
    if (!value.is_number()) fault("cannot write a {} as JSON", value.type_name());
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number())) return value.number() > 0 ? "Infinity" : "-Infinity";
    return scalar_text(value);
  }

  std::vector<const Dict::Entry*> ordered(const Dict& dict) const {
    std::vector<const Dict::Entry*> entries;
    for (const auto& entry : dict.entries()) entries.push_back(&entry);
    if (style_.sort_keys) {
      // A heap sort stays within bounds even if NaN makes the order inconsistent.
      const auto by_key = [](const auto* a, const auto* b) { return less(a->first, b->first); };
      std::make_heap(entries.begin(), entries.end(), by_key);
      std::sort_heap(entries.begin(), entries.end(), by_key);
    }
    return entries;
  }

  template <class Items, class Write>
  void write_each(std::string_view brackets, const Items& items, size_t depth, const Write& write) {
    put(brackets.substr(0, 1));
    std::string_view separator;
    for (const auto& item : items) {
      put(std::exchange(separator, style_.item_separator));
      new_line(depth + 1);
      write(item);
    }
    if (!items.empty()) new_line(depth);
    put(brackets.substr(1));
  }

  void new_line(size_t depth) {
    if (!style_.indent) return;
    put("\n");
    out_.repeat(*style_.indent, depth, Origin::request);
  }

  void put(std::string_view text) { out_.append(text, Origin::request); }

  TextBuilder& out_;
  const JsonStyle& style_;
};

}  // namespace

Value to_string(const Value& value) {
  if (value.is(Type::string)) return value;
  if (value.is(Type::list) || value.is(Type::dict)) return to_repr(value);
  return Value::text(value.is(Type::undefined) ? "" : scalar_text(value));
}

Value to_repr(const Value& value) {
  TextBuilder out;
  write_repr(out, value);
  return out.finish();
}

Value to_json(const Value& value, const JsonStyle& style) {
  TextBuilder out;
  PythonJsonWriter(out, style).write(value, 0);
  return out.finish();
}

}  // namespace tandem::jinja
