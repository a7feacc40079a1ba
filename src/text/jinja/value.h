#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "json/writer.h"
#include "text/jinja/sandbox.h"
#include "text/marked_text.h"

namespace tandem::jinja {

class Dict;
class Object;

// This is wide enough for the signed and the unsigned 64-bit bounds that tool schemas contain.
using Integer = __int128;

// The deepest nesting of lists and dicts. They are compared, printed and freed recursively.
inline constexpr size_t kMaxValueDepth = 128;

// A Python value. All but objects are immutable, and copies share their contents.
class Value {
 public:
  enum class Type : uint8_t { undefined, none, boolean, integer, real, string, list, dict, object };
  // Python's iterables print and test differently. A generator is always true and has no length.
  enum class Sequence : uint8_t { list, tuple, view, generator };

  Value() = default;
  Value(Integer value) : type_(Type::integer), integer_(value) {}
  template <std::integral T>
  Value(T value) : type_(std::same_as<T, bool> ? Type::boolean : Type::integer), integer_(value) {}
  Value(double value) : type_(Type::real), real_(value) {}
  explicit Value(MarkedText text);
  explicit Value(std::vector<Value> items, Sequence kind = Sequence::list);
  explicit Value(Dict dict);
  explicit Value(Object& object) : type_(Type::object), object_(&object) {}

  static Value none();
  static Value text(std::string_view text, Origin origin = Origin::trusted);
  // `name` is what was looked up. It goes into the error message if the value is used.
  static Value undefined(const Value& name);

  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] bool is(Type type) const { return type_ == type; }
  [[nodiscard]] bool is_integral() const { return is(Type::integer) || is(Type::boolean); }
  [[nodiscard]] bool is_number() const { return is_integral() || is(Type::real); }
  [[nodiscard]] bool is_indexable_list() const {
    return is(Type::list) && (sequence_ == Sequence::list || sequence_ == Sequence::tuple);
  }
  [[nodiscard]] Sequence sequence() const { return sequence_; }
  [[nodiscard]] std::string_view type_name() const;
  [[nodiscard]] bool truthy() const;

  // Whether `safe` or `escape` made this string. Adding it to a plain string escapes the plain one.
  [[nodiscard]] bool is_markup() const { return markup_; }
  [[nodiscard]] Value as_markup(bool markup = true) const;

  // Each of these throws a Fault for a value of another type.
  [[nodiscard]] Integer integer() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] const MarkedText& string() const;
  [[nodiscard]] std::string_view view() const { return string().view(); }
  [[nodiscard]] const std::vector<Value>& items() const;
  [[nodiscard]] const Dict& dict() const;
  [[nodiscard]] Object& object() const;
  [[nodiscard]] size_t length() const;  // A string's length is in characters.
  void require_defined() const;

  // Returns a value whose items() are what a loop over this value would visit.
  [[nodiscard]] Value iterated() const;

 private:
  [[noreturn]] void mismatch(std::string_view expected) const;

  Type type_ = Type::undefined;
  Sequence sequence_ = Sequence::list;
  bool markup_ = false;
  uint8_t depth_ = 0;
  union {
    double real_ = 0;
    Object* object_;
    size_t characters_;
  };
  Integer integer_ = 0;
  std::shared_ptr<const void> contents_;
};

// Python's == and <.
bool equal(const Value& a, const Value& b);
bool less(const Value& a, const Value& b);

// Keeps its keys in order of insertion.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  void set(const Value& key, Value value);
  [[nodiscard]] const Value* find(const Value& key) const;
  [[nodiscard]] const Value* find(std::string_view key) const;
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] Value pairs(Value::Sequence kind) const;

 private:
  [[nodiscard]] size_t position(const Value& key) const;  // It is size() for an absent key.
  [[nodiscard]] size_t position(std::string_view key) const;

  std::vector<Entry> entries_;
  std::unordered_map<std::string_view, size_t> string_keys_;
  Sandbox::Allocation memory_;
};

// Builds a string, checking the limits before each append.
class TextBuilder {
 public:
  void append(std::string_view text, Origin origin = Origin::trusted);
  void append(const MarkedText& text, size_t begin, size_t end);
  void append(const MarkedText& text) { append(text, 0, text.size()); }
  void repeat(std::string_view text, Integer count, Origin origin = Origin::trusted);
  [[nodiscard]] MarkedText take();
  [[nodiscard]] Value finish() { return Value(take()); }

 private:
  void reserve(size_t bytes);

  MarkedText text_;
  Sandbox::Allocation memory_;
};

// JsonWriter::value() calls this. An undefined value is written as null.
void write_json(JsonWriter& json, const Value& value);

}  // namespace tandem::jinja
