// The filters that make text.

#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/string_ops.h"

namespace tandem::jinja {
namespace {

using Type = Value::Type;

// `width` is a number of spaces, or the indentation itself.
Value indentation(const Value& width) {
  return width.is(Type::string) ? width
                                : apply(Operator::multiply, Value::text(" "), width.integer());
}

Value string_filter(const Value& self, const Arguments& /*arguments*/) { return to_string(self); }

Value safe_filter(const Value& self, const Arguments& /*arguments*/) {
  return to_string(self).as_markup();
}

Value escape_filter(const Value& self, const Arguments& /*arguments*/) {
  return escape_html(to_string(self));
}

template <Case style>
Value case_filter(const Value& self, const Arguments& /*arguments*/) {
  return change_case(to_string(self), style);
}

Value trim_filter(const Value& self, const Arguments& arguments) {
  return strip(to_string(self), arguments.bind({{"chars", Value::none()}})[0], Side::both);
}

Value center_filter(const Value& self, const Arguments& arguments) {
  const Integer width = arguments.bind({{"width", 80}})[0].integer();
  return pad(to_string(self), width, Value::text(" "), Side::both);
}

Value replace_filter(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"old"}, {"new"}, {"count", Value::none()}});
  return replace(to_string(self), to_string(bound[0]), to_string(bound[1]),
                 bound[2].is(Type::none) ? -1 : bound[2].integer());
}

Value format_filter(const Value& self, const Arguments& arguments) {
  if (arguments.keywords.entries().empty()) {
    return percent_format(to_string(self), Value(arguments.positional, Value::Sequence::tuple));
  }
  if (!arguments.positional.empty()) fault("format takes positional or named arguments, not both");
  Dict named;
  for (const auto& [key, value] : arguments.keywords.entries()) named.set(key, value);
  return percent_format(to_string(self), Value(std::move(named)));
}

Value indent_filter(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const Value indent = indentation(bound[0]);
  const Value terminated = apply(Operator::add, self, Value::text("\n"));
  TextBuilder out;
  bool is_first = true;
  for (const Value& line : split_lines(terminated, false)) {
    if (!is_first) out.append("\n");
    if (is_first ? bound[1].truthy() : line.truthy() || bound[2].truthy()) {
      out.append(indent.string());
    }
    out.append(line.string());
    is_first = false;
  }
  return out.finish();
}

Value truncate_filter(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind(
      {{"length", 255}, {"killwords", false}, {"end", Value::text("...")}, {"leeway", 5}});
  const Integer kept = bound[0].integer() - bound[2].length();
  if (kept < 0) fault("truncate's length is shorter than its ending");
  if (static_cast<Integer>(self.length()) <= bound[0].integer() + bound[3].integer()) return self;
  Value head = get_slice(self, 0, kept, 1);
  if (!bound[1].truthy()) head = get_item(split(head, Value::text(" "), 1, Side::right), 0);
  return apply(Operator::add, head, bound[2]);
}

// This is transformers' version of tojson, which neither escapes HTML nor sorts keys.
Value tojson_filter(const Value& self, const Arguments& arguments) {
  const Value none = Value::none();
  const auto bound = arguments.bind(
      {{"ensure_ascii", false}, {"indent", none}, {"separators", none}, {"sort_keys", false}});
  const auto copy = [](const Value& text) {
    Sandbox::spend_on_bytes(text.view().size());
    return std::string(text.view());
  };
  JsonStyle style;
  style.ensure_ascii = bound[0].truthy();
  style.sort_keys = bound[3].truthy();
  if (!bound[1].is(Type::none)) {
    style.indent = copy(indentation(bound[1]));
    style.item_separator.pop_back();  // Lines do not end in a space.
  }
  if (!bound[2].is(Type::none)) {
    const Value separators = bound[2].iterated();
    if (separators.items().size() != 2) fault("tojson's separators must be a pair");
    style.item_separator = copy(separators.items()[0]);
    style.key_separator = copy(separators.items()[1]);
  }
  return to_json(self, style);
}

constexpr NamedBuiltin kTextFilters[] = {
    {"tojson", tojson_filter},
    {"trim", trim_filter},
    {"string", string_filter},
    {"safe", safe_filter},
    {"escape", escape_filter},
    {"e", escape_filter},
    {"lower", case_filter<Case::lower>},
    {"upper", case_filter<Case::upper>},
    {"capitalize", case_filter<Case::capitalized>},
    {"title", case_filter<Case::title_filter>},
    {"center", center_filter},
    {"replace", replace_filter},
    {"format", format_filter},
    {"indent", indent_filter},
    {"truncate", truncate_filter},
};

}  // namespace

Builtin find_text_filter(std::string_view name) { return look_up(kTextFilters, name); }

}  // namespace tandem::jinja
