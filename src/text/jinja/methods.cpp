// The methods of Python's strings, lists and dicts.

#include <utf8proc.h>

#include "base/utf8.h"
#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/operators.h"
#include "text/jinja/string_ops.h"

namespace tandem::jinja {
namespace {

using Type = Value::Type;
using Sequence = Value::Sequence;

template <Side side>
Value strip_method(const Value& self, const Arguments& arguments) {
  return strip(self, arguments.bind({{"chars", Value::none()}})[0], side);
}

template <Side from>
Value split_method(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"sep", Value::none()}, {"maxsplit", -1}});
  return split(self, bound[0], bound[1].integer(), from);
}

template <Case style>
Value case_method(const Value& self, const Arguments& /*arguments*/) {
  return change_case(self, style);
}

template <Case style>
Value is_case_method(const Value& self, const Arguments& /*arguments*/) {
  return has_only_case(self, style);
}

template <Side side>
Value pad_method(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"width"}, {"fillchar", Value::text(" ")}});
  return pad(self, bound[0].integer(), bound[1], side);
}

// The arguments (sub, start, end) of a search.
struct Search {
  Value part;
  Value window;
  Integer start;
};

Search bind_search(const Value& self, const Arguments& arguments) {
  const Value none = Value::none();
  const auto bound = arguments.bind({{"sub"}, {"start", 0}, {"end", none}});
  return {bound[0], get_slice(self, bound[1], bound[2], none),
          get_slice(self, 0, bound[1].is(Type::none) ? Value(0) : bound[1], none).length()};
}

bool has_affix(const Value& text, const Value& affix, Side side) {
  Sandbox::spend_on_bytes(affix.view().size());
  return side == Side::left ? text.view().starts_with(affix.view())
                            : text.view().ends_with(affix.view());
}

template <Side side>
Value has_affix_method(const Value& self, const Arguments& arguments) {
  const Search search = bind_search(self, arguments);
  if (!search.part.is(Type::list)) return has_affix(search.window, search.part, side);
  for (const Value& affix : search.part.items()) {
    if (has_affix(search.window, affix, side)) return true;
  }
  return false;
}

template <Side side>
Value remove_affix(const Value& self, const Arguments& arguments) {
  const Value affix = arguments.bind({{"affix"}})[0];
  if (!has_affix(self, affix, side)) return self;
  const size_t begin = side == Side::left ? affix.view().size() : 0;
  return substring(self, begin, begin + self.view().size() - affix.view().size());
}

size_t find_from(Side from, std::string_view text, std::string_view part) {
  return from == Side::left ? find_first(text, part) : find_last(text, part);
}

template <Side from, bool required>
Value search_method(const Value& self, const Arguments& arguments) {
  const Search search = bind_search(self, arguments);
  const size_t at = find_from(from, search.window.view(), search.part.view());
  if (at != kNowhere) return search.start + utf8::count(search.window.view().substr(0, at));
  if (required) fault("the string does not contain '{}'", printable(search.part.view()));
  return -1;
}

Value count_method(const Value& self, const Arguments& arguments) {
  const Search search = bind_search(self, arguments);
  const std::string_view part = search.part.view();
  if (part.empty()) return search.window.length() + 1;
  size_t count = 0;
  for (size_t at = 0; (at = find_first(search.window.view(), part, at)) != kNowhere;
       at += part.size()) {
    ++count;
  }
  return count;
}

template <Side from>
Value partition_method(const Value& self, const Arguments& arguments) {
  const Value separator = arguments.bind({{"sep"}})[0];
  if (separator.view().empty()) fault("cannot split on an empty separator");
  const size_t size = self.view().size();
  const size_t at = find_from(from, self.view(), separator.view());
  const size_t begin = at != kNowhere ? at : from == Side::left ? size : 0;
  const size_t end = at != kNowhere ? at + separator.view().size() : begin;
  return Value({substring(self, 0, begin), substring(self, begin, end), substring(self, end, size)},
               Sequence::tuple);
}

bool is_digit(char32_t character) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(character)) == UTF8PROC_CATEGORY_ND;
}

bool is_letter(char32_t character) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool is_letter_or_digit(char32_t character) { return is_letter(character) || is_digit(character); }

template <bool (*has_property)(char32_t)>
Value all_characters(const Value& self, const Arguments& /*arguments*/) {
  const std::string_view text = self.view();
  Sandbox::spend_on_characters(text.size());
  for (size_t at = 0; at < text.size(); at = utf8::next(text, at)) {
    if (!has_property(utf8::decode(text, at))) return false;
  }
  return !text.empty();
}

Value replace_method(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  return replace(self, bound[0], bound[1], bound[2].integer());
}

Value join_method(const Value& self, const Arguments& arguments) {
  return join(arguments.bind({{"iterable"}})[0].iterated().items(), self);
}

Value splitlines_method(const Value& self, const Arguments& arguments) {
  return Value(split_lines(self, arguments.bind({{"keepends", false}})[0].truthy()));
}

constexpr NamedBuiltin kStringMethods[] = {
    {"strip", strip_method<Side::both>},
    {"lstrip", strip_method<Side::left>},
    {"rstrip", strip_method<Side::right>},
    {"split", split_method<Side::left>},
    {"rsplit", split_method<Side::right>},
    {"splitlines", splitlines_method},
    {"startswith", has_affix_method<Side::left>},
    {"endswith", has_affix_method<Side::right>},
    {"removeprefix", remove_affix<Side::left>},
    {"removesuffix", remove_affix<Side::right>},
    {"replace", replace_method},
    {"join", join_method},
    {"format", brace_format},
    {"lower", case_method<Case::lower>},
    {"upper", case_method<Case::upper>},
    {"capitalize", case_method<Case::capitalized>},
    {"title", case_method<Case::title_method>},
    {"find", search_method<Side::left, false>},
    {"rfind", search_method<Side::right, false>},
    {"index", search_method<Side::left, true>},
    {"rindex", search_method<Side::right, true>},
    {"count", count_method},
    {"partition", partition_method<Side::left>},
    {"rpartition", partition_method<Side::right>},
    {"ljust", pad_method<Side::right>},
    {"rjust", pad_method<Side::left>},
    {"center", pad_method<Side::both>},
    {"islower", is_case_method<Case::lower>},
    {"isupper", is_case_method<Case::upper>},
    {"isdigit", all_characters<is_digit>},
    {"isalpha", all_characters<is_letter>},
    {"isalnum", all_characters<is_letter_or_digit>},
    {"isspace", all_characters<is_python_space>},
};

Value copy_method(const Value& self, const Arguments& /*arguments*/) { return self; }

Value list_index(const Value& self, const Arguments& arguments) {
  const Value wanted = arguments.bind({{"value"}})[0];
  for (size_t i = 0; i < self.length(); ++i) {
    if (equal(self.items()[i], wanted)) return i;
  }
  fault("index() did not find the value in the list");
}

Value list_count(const Value& self, const Arguments& arguments) {
  const Value wanted = arguments.bind({{"value"}})[0];
  return std::count_if(self.items().begin(), self.items().end(),
                       [&](const Value& item) { return equal(item, wanted); });
}

constexpr NamedBuiltin kListMethods[] = {
    {"index", list_index}, {"count", list_count}, {"copy", copy_method}};

Value dict_get(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"key"}, {"default", Value::none()}});
  const Value* item = self.dict().find(bound[0]);
  return item != nullptr ? *item : bound[1];
}

Value dict_items(const Value& self, const Arguments& /*arguments*/) {
  return self.dict().pairs(Sequence::view);
}

template <Value Dict::Entry::* half>
Value dict_view(const Value& self, const Arguments& /*arguments*/) {
  std::vector<Value> items;
  for (const auto& entry : self.dict().entries()) items.push_back(entry.*half);
  return Value(std::move(items), Sequence::view);
}

constexpr NamedBuiltin kDictMethods[] = {{"get", dict_get},
                                         {"items", dict_items},
                                         {"keys", dict_view<&Dict::Entry::first>},
                                         {"values", dict_view<&Dict::Entry::second>},
                                         {"copy", copy_method}};

}  // namespace

Builtin find_method(const Value& self, std::string_view name) {
  if (self.is(Type::string)) return look_up(kStringMethods, name);
  if (self.is(Type::dict)) return look_up(kDictMethods, name);
  return self.is_indexable_list() ? look_up(kListMethods, name) : nullptr;
}

bool is_mutating_method(const Value& self, std::string_view name) {
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return std::find(names.begin(), names.end(), name) != names.end();
  };
  if (self.is(Type::dict)) return is_among({"clear", "pop", "popitem", "setdefault", "update"});
  return self.is(Type::list) &&
         is_among({"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"});
}

}  // namespace tandem::jinja
