#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "text/jinja/object.h"

// Everything that a template can call by name. Each find_ function returns null for an unknown one.
namespace tandem::jinja {

// A filter, a test or a method. `self` is the value that it is applied to.
using Builtin = Value (*)(const Value& self, const Arguments& arguments);

Builtin find_text_filter(std::string_view name);
Builtin find_value_filter(std::string_view name);
Builtin find_list_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_method(const Value& self, std::string_view name);

inline Builtin find_filter(std::string_view name) {
  if (const Builtin filter = find_text_filter(name)) return filter;
  if (const Builtin filter = find_list_filter(name)) return filter;
  return find_value_filter(name);
}

// As in transformers' sandbox, methods such as list.append exist but may not be used.
bool is_mutating_method(const Value& self, std::string_view name);

// range, dict, namespace, cycler, joiner, raise_exception and strftime_now.
Dict make_globals();

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

inline Builtin look_up(std::span<const NamedBuiltin> table, std::string_view name) {
  const auto entry = std::find_if(table.begin(), table.end(),
                                  [&](const NamedBuiltin& each) { return each.name == name; });
  return entry == table.end() ? nullptr : entry->function;
}

}  // namespace tandem::jinja
