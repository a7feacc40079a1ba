#include "text/jinja/value.h"

#include <algorithm>

#include "base/utf8.h"
#include "text/jinja/object.h"

namespace tandem::jinja {
namespace {

using Type = Value::Type;

constexpr size_t kOverheadBytes = 192;

template <class T>
struct Charged {
  T value;
  Sandbox::Allocation memory;
};

template <class T>
std::shared_ptr<const void> share(T value, size_t bytes) {
  Sandbox::spend(2);
  Sandbox::spend_on_bytes(bytes);
  auto shared = std::make_shared<Charged<T>>(std::move(value), Sandbox::Allocation());
  shared->memory.grow(kOverheadBytes + bytes);
  return shared;
}

template <class T>
const T& contents(const std::shared_ptr<const void>& shared) {
  return static_cast<const Charged<T>*>(shared.get())->value;
}

void check_depth(size_t depth) {
  if (depth > kMaxValueDepth) {
    fault("lists and dicts nest deeper than the limit of {} levels", kMaxValueDepth);
  }
}

bool comparable_lists(const Value& a, const Value& b) {
  return a.is(Type::list) && b.is(Type::list) && a.sequence() == b.sequence();
}

}  // namespace

Value::Value(MarkedText text) : type_(Type::string), characters_(utf8::count(text.view())) {
  const size_t size = text.size();
  Sandbox::check_text_size(size);
  contents_ = share(std::move(text), 2 * size);
}

Value::Value(std::vector<Value> items, Sequence kind) : type_(Type::list), sequence_(kind) {
  for (const Value& item : items) depth_ = std::max(depth_, item.depth_);
  check_depth(++depth_);
  const size_t size = items.size();
  Sandbox::spend(size / 2);
  contents_ = share(std::move(items), size * sizeof(Value));
}

Value::Value(Dict dict) : type_(Type::dict) {
  for (const auto& [key, item] : dict.entries()) {
    depth_ = std::max({depth_, key.depth_, item.depth_});
  }
  check_depth(++depth_);
  contents_ = share(std::move(dict), 0);
}

Value Value::none() {
  Value result;
  result.type_ = Type::none;
  return result;
}

Value Value::text(std::string_view text, Origin origin) { return Value(MarkedText(text, origin)); }

Value Value::undefined(const Value& name) {
  Value result;
  if (name.is(Type::string)) result.contents_ = name.contents_;
  return result;
}

std::string_view Value::type_name() const {
  switch (type_) {
    case Type::undefined:
      return "undefined";
    case Type::none:
      return "none";
    case Type::boolean:
      return "bool";
    case Type::integer:
      return "int";
    case Type::real:
      return "float";
    case Type::string:
      return "str";
    case Type::list:
      if (is_indexable_list()) return sequence_ == Sequence::list ? "list" : "tuple";
      return sequence_ == Sequence::view ? "dict view" : "generator";
    case Type::dict:
      return "dict";
    default:
      return object_->type_name();
  }
}

bool Value::truthy() const {
  switch (type_) {
    case Type::real:
      return real_ != 0;
    case Type::string:
      return characters_ != 0;
    case Type::list:
      return sequence_ == Sequence::generator || !items().empty();
    case Type::dict:
      return !dict().entries().empty();
    case Type::object:
      return true;
    default:
      return integer_ != 0;
  }
}

Value Value::as_markup(bool markup) const {
  Value result = *this;
  result.markup_ = markup;
  return result;
}

Integer Value::integer() const {
  if (!is_integral()) mismatch("an integer");
  return integer_;
}

double Value::number() const {
  if (!is_number()) mismatch("a number");
  return is(Type::real) ? real_ : static_cast<double>(integer_);
}

const MarkedText& Value::string() const {
  if (!is(Type::string)) mismatch("a string");
  return contents<MarkedText>(contents_);
}

const std::vector<Value>& Value::items() const {
  if (!is(Type::list)) mismatch("a list");
  return contents<std::vector<Value>>(contents_);
}

const Dict& Value::dict() const {
  if (!is(Type::dict)) mismatch("a dict");
  return contents<Dict>(contents_);
}

Object& Value::object() const {
  if (!is(Type::object)) mismatch("a function or a namespace");
  return *object_;
}

size_t Value::length() const {
  if (is(Type::undefined)) return 0;
  if (is(Type::string)) return characters_;
  if (is(Type::dict)) return dict().entries().size();
  if (!is(Type::list) || sequence_ == Sequence::generator) mismatch("something with a length");
  return items().size();
}

void Value::require_defined() const {
  if (!is(Type::undefined)) return;
  if (contents_ == nullptr) fault("a value is undefined");
  fault("'{}' is undefined", printable(contents<MarkedText>(contents_).view()));
}

Value Value::iterated() const {
  if (is(Type::list)) return *this;
  std::vector<Value> result;
  if (is(Type::dict)) {
    for (const auto& entry : dict().entries()) result.push_back(entry.first);
  } else if (is(Type::string)) {
    for (size_t at = 0; at < view().size(); at = utf8::next(view(), at)) {
      result.emplace_back(string().slice(at, utf8::next(view(), at)));
    }
  } else if (!is(Type::undefined)) {
    mismatch("something to loop over");
  }
  return Value(std::move(result));
}

void Value::mismatch(std::string_view expected) const {
  require_defined();
  fault("expected {}, but got {}", expected, type_name());
}

bool equal(const Value& a, const Value& b) {
  Sandbox::spend(1);
  if (a.is_integral() && b.is_integral()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.type() != b.type()) return false;
  switch (a.type()) {
    case Type::string:
      if (a.view().size() == b.view().size()) Sandbox::spend(a.view().size() / 256);
      return a.view() == b.view();
    case Type::list:
      return comparable_lists(a, b) && std::equal(a.items().begin(), a.items().end(),
                                                  b.items().begin(), b.items().end(), equal);
    case Type::dict:
      if (a.length() != b.length()) return false;
      for (const auto& [key, value] : a.dict().entries()) {
        const Value* other = b.dict().find(key);
        if (other == nullptr || !equal(value, *other)) return false;
      }
      return true;
    case Type::object:
      return &a.object() == &b.object();
    default:
      return true;
  }
}

bool less(const Value& a, const Value& b) {
  Sandbox::spend(1);
  a.require_defined();
  b.require_defined();
  if (a.is_integral() && b.is_integral()) return a.integer() < b.integer();
  if (a.is_number() && b.is_number()) return a.number() < b.number();
  if (a.is(Type::string) && b.is(Type::string)) {
    Sandbox::spend_on_bytes(std::min(a.view().size(), b.view().size()));
    return a.view() < b.view();
  }
  if (!comparable_lists(a, b)) fault("cannot order {} and {}", a.type_name(), b.type_name());
  const auto [left, right] =
      std::mismatch(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(), equal);
  if (right == b.items().end()) return false;
  return left == a.items().end() || less(*left, *right);
}

void Dict::set(const Value& key, Value value) {
  const size_t at = position(key);
  if (at < entries_.size()) {
    entries_[at].second = std::move(value);
    return;
  }
  memory_.grow(kOverheadBytes);
  entries_.emplace_back(key, std::move(value));
  if (key.is(Type::string)) string_keys_.emplace(key.view(), at);
}

const Value* Dict::find(const Value& key) const {
  const size_t at = position(key);
  return at < entries_.size() ? &entries_[at].second : nullptr;
}

const Value* Dict::find(std::string_view key) const {
  const size_t at = position(key);
  return at < entries_.size() ? &entries_[at].second : nullptr;
}

Value Dict::pairs(Value::Sequence kind) const {
  std::vector<Value> result;
  result.reserve(entries_.size());
  for (const auto& [key, value] : entries_) {
    result.emplace_back(std::vector{key, value}, Value::Sequence::tuple);
  }
  return Value(std::move(result), kind);
}

size_t Dict::position(const Value& key) const {
  if (key.is(Type::string)) return position(key.view());
  size_t at = 0;
  while (at < entries_.size() && !equal(entries_[at].first, key)) ++at;
  return at;
}

size_t Dict::position(std::string_view key) const {
  Sandbox::spend_on_bytes(key.size());
  const auto entry = string_keys_.find(key);
  return entry == string_keys_.end() ? entries_.size() : entry->second;
}

void TextBuilder::append(std::string_view text, Origin origin) {
  reserve(text.size());
  text_.append(text, origin);
}

void TextBuilder::append(const MarkedText& text, size_t begin, size_t end) {
  reserve(end - begin);
  text_.append(text, begin, end);
}

void TextBuilder::repeat(std::string_view text, Integer count, Origin origin) {
  for (Integer i = 0; i < count && !text.empty(); ++i) append(text, origin);
}

MarkedText TextBuilder::take() {
  memory_.release();
  return std::exchange(text_, {});
}

void TextBuilder::reserve(size_t bytes) {
  Sandbox::check_text_size(text_.size() + bytes);
  Sandbox::spend_on_bytes(bytes);
  memory_.grow(2 * bytes);
}

void write_json(JsonWriter& json, const Value& value) {
  using Type = Value::Type;
  if (value.is(Type::string)) {
    json.string(value.view());
  } else if (value.is(Type::boolean)) {
    json.boolean(value.truthy());
  } else if (value.is(Type::integer)) {
    json.raw(fmt::format("{}", value.integer()));
  } else if (value.is(Type::real)) {
    json.number(value.number());
  } else if (value.is(Type::list)) {
    json.begin_list();
    for (const Value& item : value.items()) json.value(item);
    json.end_list();
  } else if (value.is(Type::dict)) {
    json.begin_object();
    for (const auto& [name, member] : value.dict().entries()) json.key(name.view()).value(member);
    json.end_object();
  } else {
    json.null();
  }
}

}  // namespace tandem::jinja
