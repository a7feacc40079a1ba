// The filters that go through the items of a list, the keys of a dict or the characters of a
// string.

#include <numeric>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/string_ops.h"

namespace tandem::jinja {
namespace {

using Type = Value::Type;
using Sequence = Value::Sequence;

std::vector<Value> items_of(const Value& value) {
  std::vector<Value> items = value.iterated().items();
  Sandbox::spend(items.size());
  return items;
}

// `path` is none for the item itself, an index, or keys and indices joined by dots.
Value follow(Value item, const Value& path) {
  if (path.is(Type::none)) return item;
  if (!path.is(Type::string)) return get_item(item, path);
  Sandbox::spend_on_characters(path.view().size());
  if (path.view().find_first_of(".0123456789") == std::string::npos) return get_item(item, path);
  const Value parts = split(path, Value::text("."), -1, Side::left);
  for (const Value& part : parts.items()) {
    const bool is_index =
        part.truthy() && part.view().find_first_not_of("0123456789") == std::string::npos;
    item = get_item(item, is_index ? find_filter("int")(part, {}) : part);
  }
  return item;
}

Value sort_key(const Value& item, const Value& path, const Value& case_sensitive) {
  Value key = follow(item, path);
  return key.is(Type::string) && !case_sensitive.truthy() ? change_case(key, Case::lower) : key;
}

// The sort is stable in either direction. It uses a heap, which stays within bounds even if NaN
// makes the order inconsistent.
Value sorted_by(const std::vector<Value>& items, const std::vector<Value>& keys, bool reverse) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  const auto before = [&](size_t a, size_t b) {
    if (equal(keys[a], keys[b])) return a < b;
    return reverse ? less(keys[b], keys[a]) : less(keys[a], keys[b]);
  };
  std::make_heap(order.begin(), order.end(), before);
  std::sort_heap(order.begin(), order.end(), before);
  std::vector<Value> result;
  result.reserve(order.size());
  for (const size_t index : order) result.push_back(items[index]);
  return Value(std::move(result));
}

Value sort_filter(const Value& self, const Arguments& arguments) {
  const auto bound =
      arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", Value::none()}});
  const Value paths = bound[2].is(Type::string) ? split(bound[2], Value::text(","), -1, Side::left)
                                                : Value(std::vector{bound[2]});
  const std::vector<Value> items = items_of(self);
  std::vector<Value> keys;
  for (const Value& item : items) {
    std::vector<Value> key;
    for (const Value& path : paths.items()) key.push_back(sort_key(item, path, bound[1]));
    keys.emplace_back(std::move(key));
  }
  return sorted_by(items, keys, bound[0].truthy());
}

Value dictsort_filter(const Value& self, const Arguments& arguments) {
  const auto bound =
      arguments.bind({{"case_sensitive", false}, {"by", Value::text("key")}, {"reverse", false}});
  const bool by_value = bound[1].view() == "value";
  if (!by_value && bound[1].view() != "key") fault("dictsort sorts by 'key' or by 'value'");
  const Value pairs = self.dict().pairs(Sequence::list);
  std::vector<Value> keys;
  for (const Value& pair : pairs.items()) keys.push_back(sort_key(pair, by_value, bound[0]));
  return sorted_by(pairs.items(), keys, bound[2].truthy());
}

Value unique_filter(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"case_sensitive", false}, {"attribute", Value::none()}});
  Dict seen;
  std::vector<Value> result;
  for (const Value& item : items_of(self)) {
    seen.set(sort_key(item, bound[1], bound[0]), true);
    if (seen.entries().size() > result.size()) result.push_back(item);
  }
  return Value(std::move(result), Sequence::generator);
}

template <Operator better>
Value extreme_filter(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"case_sensitive", false}, {"attribute", Value::none()}});
  Value best;
  Value best_key;
  bool is_first = true;
  for (const Value& item : items_of(self)) {
    Value key = sort_key(item, bound[1], bound[0]);
    if (std::exchange(is_first, false) || apply(better, key, best_key).truthy()) {
      best = item;
      best_key = std::move(key);
    }
  }
  return best;
}

Value sum_filter(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"attribute", Value::none()}, {"start", 0}});
  Value total = bound[1];
  for (const Value& item : items_of(self)) {
    total = apply(Operator::add, total, follow(item, bound[0]));
  }
  return total;
}

Value join_filter(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"d", Value::text("")}, {"attribute", Value::none()}});
  std::vector<Value> items = items_of(self);
  for (Value& item : items) item = to_string(follow(item, bound[1]));
  return join(items, to_string(bound[0]));
}

// The filter or test that the argument at `index` names, with the arguments after that.
class NamedCall {
 public:
  NamedCall(const Arguments& arguments, size_t index, Builtin (*find)(std::string_view))
      : function_(find(arguments.positional[index].view())) {
    if (function_ == nullptr) {
      fault("the filter or test '{}' is not supported",
            printable(arguments.positional[index].view()));
    }
    rest_.positional.assign(arguments.positional.begin() + index + 1, arguments.positional.end());
    for (const auto& [key, value] : arguments.keywords.entries()) rest_.keywords.set(key, value);
  }

  Value operator()(const Value& item) const {
    const Sandbox::Nesting nesting;
    Sandbox::spend(rest_.positional.size());
    return function_(item, rest_);
  }

 private:
  Builtin function_;
  Arguments rest_;
};

Value map_filter(const Value& self, const Arguments& arguments) {
  std::vector<Value> items = self.truthy() ? items_of(self) : std::vector<Value>();
  if (arguments.positional.empty()) {
    const auto bound = arguments.bind({{"attribute"}, {"default", Value::none()}});
    bound[0].require_defined();
    for (Value& item : items) {
      item = follow(item, bound[0]);
      if (item.is(Type::undefined) && !bound[1].is(Type::none)) item = bound[1];
    }
  } else {
    const NamedCall filter(arguments, 0, find_filter);
    Sandbox::Allocation memory;  // The filter may be map again, and each level holds a copy.
    memory.grow(items.size() * sizeof(Value));
    for (Value& item : items) item = filter(item);
  }
  return Value(std::move(items), Sequence::generator);
}

template <bool keep, bool by_attribute>
Value select_filter(const Value& self, const Arguments& arguments) {
  if (by_attribute && arguments.positional.empty()) fault("the attribute's name is missing");
  const Value path = by_attribute ? arguments.positional[0] : Value::none();
  const size_t test_index = by_attribute ? 1 : 0;
  std::vector<Value> items = self.truthy() ? items_of(self) : std::vector<Value>();
  if (arguments.positional.size() == test_index) {
    std::erase_if(items, [&](const Value& item) { return follow(item, path).truthy() != keep; });
  } else {
    const NamedCall test(arguments, test_index, find_test);
    std::erase_if(items,
                  [&](const Value& item) { return test(follow(item, path)).truthy() != keep; });
  }
  return Value(std::move(items), Sequence::generator);
}

template <Side end>
Value end_filter(const Value& self, const Arguments& /*arguments*/) {
  if (self.is(Type::string)) return get_item(self, end == Side::left ? 0 : -1);
  const Value all = self.iterated();
  if (all.items().empty()) return {};
  return end == Side::left ? all.items().front() : all.items().back();
}

Value list_filter(const Value& self, const Arguments& /*arguments*/) {
  return Value(items_of(self));
}

Value reverse_filter(const Value& self, const Arguments& /*arguments*/) {
  std::vector<Value> items = items_of(self);
  std::reverse(items.begin(), items.end());
  if (self.is(Type::string)) return join(items, Value::text(""));
  // Python cannot reverse a generator in place, so Jinja makes a list of it.
  const bool is_generator = self.sequence() == Sequence::generator;
  return Value(std::move(items), is_generator ? Sequence::list : Sequence::generator);
}

Value items_filter(const Value& self, const Arguments& /*arguments*/) {
  if (self.is(Type::undefined)) return Value(std::vector<Value>(), Sequence::generator);
  return self.dict().pairs(Sequence::generator);
}

Value batch_filter(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"linecount"}, {"fill_with", Value::none()}});
  const Integer size = bound[0].integer();
  if (size < 1) fault("batch needs a size of at least 1");
  const Value items(items_of(self));
  std::vector<Value> batches;
  for (Integer at = 0; at < static_cast<Integer>(items.length()); at += size) {
    batches.push_back(get_slice(items, at, at + size, 1));
  }
  if (!batches.empty() && !bound[1].is(Type::none)) {
    const Value filling =
        apply(Operator::multiply, Value(std::vector{bound[1]}), size - batches.back().length());
    batches.back() = apply(Operator::add, batches.back(), filling);
  }
  return Value(std::move(batches), Sequence::generator);
}

constexpr NamedBuiltin kListFilters[] = {
    {"list", list_filter},
    {"items", items_filter},
    {"join", join_filter},
    {"map", map_filter},
    {"select", select_filter<true, false>},
    {"reject", select_filter<false, false>},
    {"selectattr", select_filter<true, true>},
    {"rejectattr", select_filter<false, true>},
    {"first", end_filter<Side::left>},
    {"last", end_filter<Side::right>},
    {"reverse", reverse_filter},
    {"sort", sort_filter},
    {"dictsort", dictsort_filter},
    {"unique", unique_filter},
    {"min", extreme_filter<Operator::less>},
    {"max", extreme_filter<Operator::greater>},
    {"sum", sum_filter},
    {"batch", batch_filter},
};

}  // namespace

Builtin find_list_filter(std::string_view name) { return look_up(kListFilters, name); }

}  // namespace tandem::jinja
