#include "api/chat/shown_schema.h"

#include <algorithm>
#include <array>

#include "api/chat/message.h"
#include "http/message.h"
#include "text/jinja/print.h"

namespace tandem::api {
namespace {

using jinja::Dict;
using jinja::Value;
using Type = Value::Type;

// These keywords say nothing about the arguments.
constexpr auto kIdleKeywords =
    std::to_array<std::string_view>({"title", "$schema", "$id", "$comment", "$anchor"});
constexpr auto kDefinitionKeywords = std::to_array<std::string_view>({"$defs", "definitions"});

bool is_among(std::string_view word, std::span<const std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

// Returns undefined if the schema lacks the keyword, or if its value has another type.
Value keyword(const Value& schema, std::string_view name, Type type) {
  const Value* value = schema.is(Type::dict) ? schema.dict().find(name) : nullptr;
  return value != nullptr && value->is(type) ? *value : Value();
}

void put_keyword(Dict& schema, std::string_view name, Value value) {
  schema.set(Value::text(name, Origin::request), std::move(value));
}

// Returns `base` with the keywords of `own` laid over it, except for `left_out`. Descriptions are
// joined.
Value overlaid(const Value& base, const Value& own, std::string_view left_out) {
  Dict merged;
  for (const auto& [key, value] : base.dict().entries()) merged.set(key, value);
  for (const auto& [key, value] : own.dict().entries()) {
    const bool says_less = value.is(Type::none) && merged.find(key) != nullptr;
    if (key.view() != left_out && !says_less) merged.set(key, value);
  }
  const Value first = keyword(own, "description", Type::string);
  const Value second = keyword(base, "description", Type::string);
  if (first.truthy() && second.truthy() && !equal(first, second)) {
    put_keyword(merged, "description",
                Value::text(fmt::format("{} {}", first.view(), second.view()), Origin::request));
  }
  return Value(std::move(merged));
}

// Tells whether overlaid() would lose something that `base` says of the value.
bool clashes(const Value& base, const Value& own, std::string_view left_out) {
  return std::ranges::any_of(own.dict().entries(), [&](const Dict::Entry& entry) {
    const std::string_view name = entry.first.view();
    const Value* other = base.dict().find(name);
    return name != left_out && name != "description" && !is_among(name, kIdleKeywords) &&
           other != nullptr && !equal(*other, entry.second) && !entry.second.is(Type::none);
  });
}

// Combines a $ref's target with the keywords beside the $ref. Both apply, so neither may replace a
// keyword of the other.
Value with_siblings(const Value& named, const Value& own) {
  if (!clashes(named, own, "$ref")) return overlaid(named, own, "$ref");
  Dict both;
  put_keyword(both, "allOf", Value(std::vector{named}));
  const Value outer = overlaid(Value(Dict()), own, "$ref");
  if (outer.dict().find("allOf") == nullptr) return overlaid(outer, Value(std::move(both)), "");
  put_keyword(both, "allOf", Value(std::vector{named, outer}));
  return Value(std::move(both));
}

// Replaces each $ref by its target. A $ref that is recursive, or past the limits, stays.
class Inliner {
 public:
  explicit Inliner(Value root) : root_(std::move(root)) {}

  // The definitions are kept only if something still refers to them.
  Value run() {
    Dict definitions;
    Dict rest;
    for (const auto& [key, value] : root_.dict().entries()) {
      (is_among(key.view(), kDefinitionKeywords) ? definitions : rest).set(key, value);
    }
    const Value inlined = expand(Value(std::move(rest)), 0);
    return has_left_some_ ? overlaid(inlined, Value(std::move(definitions)), "") : inlined;
  }

 private:
  // A few references to each other can expand to an exponential size.
  static constexpr size_t kMostValues = 2048;
  static constexpr size_t kMostBytes = 64 << 10;
  static constexpr size_t kMostDepth = 32;

  [[nodiscard]] Value target_of(std::string_view reference) const {
    if (!reference.starts_with("#/")) return {};
    const std::string pointer = http::percent_decoded(reference.substr(1));
    Value target = root_;
    for (std::string_view rest = pointer; !rest.empty() && target.is(Type::dict);) {
      const std::string_view name = rest.substr(1, rest.find('/', 1) - 1);
      target = keyword(target, name, Type::dict);
      rest.remove_prefix(1 + name.size());
    }
    return target;
  }

  Value expand(const Value& value, size_t depth) {
    if (!open_.empty()) {
      ++values_;
      bytes_ += value.is(Type::string) ? value.view().size() : 0;
    }
    if (value.is(Type::list)) {
      std::vector<Value> items;
      for (const Value& item : value.items()) items.push_back(expand(item, depth + 1));
      return Value(std::move(items));
    }
    if (!value.is(Type::dict)) return value;
    Dict copy;
    for (const auto& [key, member] : value.dict().entries())
      copy.set(key, expand(member, depth + 1));
    Value own(std::move(copy));
    const Value reference = keyword(value, "$ref", Type::string);
    if (!reference.is(Type::string)) return own;
    const Value target = target_of(reference.view());
    if (!target.is(Type::dict) || is_among(reference.view(), open_) || depth > kMostDepth ||
        open_.size() > kMostDepth || values_ > kMostValues || bytes_ > kMostBytes) {
      has_left_some_ = true;
      return own;
    }
    open_.push_back(reference.view());
    const Value named = expand(target, depth);
    open_.pop_back();
    return with_siblings(named, own);
  }

  Value root_;
  std::vector<std::string_view> open_;  // These references are being expanded.
  size_t values_ = 0;
  size_t bytes_ = 0;
  bool has_left_some_ = false;
};

bool is_null_type(const Value& type) { return type.is(Type::string) && type.view() == "null"; }

// Tells whether a parameter's type, or that of a map's values, is or lists "null".
bool has_null_type(const Value& schema) {
  if (!schema.is(Type::dict)) return false;
  const Value types = keyword(schema, "type", Type::list);
  const Value properties = keyword(schema, "properties", Type::dict);
  return is_null_type(keyword(schema, "type", Type::string)) ||
         (types.truthy() && std::ranges::any_of(types.items(), is_null_type)) ||
         has_null_type(keyword(schema, "additionalProperties", Type::dict)) ||
         (properties.truthy() &&
          std::ranges::any_of(properties.dict().entries(), has_null_type, &Dict::Entry::second));
}

// Pydantic and Zod write an optional value as a choice between it and null.
Value without_null_choice(const Value& schema) {
  for (const std::string_view name : {"anyOf", "oneOf", "allOf", "type"}) {
    const Value list = keyword(schema, name, Type::list);
    if (!list.is(Type::list)) continue;
    std::vector<Value> choices = list.items();
    const bool is_nullable =
        std::erase_if(choices, [](const Value& choice) {
          return is_null_type(choice) || is_null_type(keyword(choice, "type", Type::string));
        }) > 0;
    if (choices.size() != 1 || !choices[0].is(name == "type" ? Type::string : Type::dict)) continue;
    Dict added;
    if (name == "type") put_keyword(added, "type", choices[0]);
    if (is_nullable) put_keyword(added, "nullable", true);
    const Value base = name == "type" ? Value(Dict()) : without_null_choice(choices[0]);
    if (clashes(base, schema, name)) continue;
    return overlaid(overlaid(base, schema, name), Value(std::move(added)), "");
  }
  return schema;
}

// A schema, split into what a template shows and the rest.
struct SplitSchema {
  Dict shown;
  Dict rest;
  std::string description;

  // Returns the description, followed by the other keywords as JSON.
  [[nodiscard]] std::string text() const {
    std::string text = description;
    if (rest.entries().empty()) return text;
    Dict copy;
    for (const auto& [key, value] : rest.entries()) copy.set(key, value);
    return fmt::format("{}{}JSON Schema: {}", text, text.empty() ? "" : " ",
                       jinja::to_json(Value(std::move(copy)), {}).view());
  }
};

class SchemaSplitter {
 public:
  explicit SchemaSplitter(const FormatQuirks& quirks) : quirks_(quirks) {}

  [[nodiscard]] SplitSchema split(const Value& given, int depth) const {
    SplitSchema parts;
    if (!given.is(Type::dict)) return parts;
    const Value schema = without_null_choice(given);
    const Value stated = keyword(schema, "type", Type::string);
    const std::string_view type = stated.is(Type::string)                       ? stated.view()
                                  : schema.dict().find("properties") != nullptr ? "object"
                                                                                : "";
    if (!type.empty())
      put_keyword(type == "null" ? parts.rest : parts.shown, "type",
                  Value::text(type, Origin::request));
    for (const auto& [key, value] : schema.dict().entries()) {
      const std::string_view name = key.view();
      if (is_among(name, kIdleKeywords) || (name == "type" && value.is(Type::string)) ||
          (name == "additionalProperties" && value.is(Type::boolean))) {
        continue;
      }
      if (name == "description" && value.is(Type::string)) {
        parts.description = value.view();
      } else if (name == "properties" && type == "object" && value.is(Type::dict)) {
        split_properties(value, depth, parts);
      } else if (name == "items" && type == "array" && value.is(Type::dict) && depth > 0) {
        split_items(value, depth, parts);
      } else {
        (is_shown(name, value, type, depth) ? parts.shown : parts.rest).set(key, value);
      }
    }
    // Without "properties", some templates would list an object's keywords as its parameters.
    if (type == "object" && parts.shown.find("properties") == nullptr) {
      put_keyword(parts.shown, "properties", Value(Dict()));
    }
    return parts;
  }

 private:
  [[nodiscard]] bool is_shown(std::string_view name, const Value& value, std::string_view type,
                              int depth) const {
    if (name == "required") return type == "object" && value.is(Type::list);
    if (depth == 0) return false;
    if (name == "enum") return type == "string" && value.is(Type::list);
    if (name == "nullable")
      return quirks_.shows_nested_schemas || type == "string" || type == "array";
    // Some templates fail on a default beside an enum, unless the default is a string.
    return name == "default" && !quirks_.shows_nested_schemas && depth == 1 &&
           (type != "string" || value.is(Type::string));
  }

  // Sets `is_lossy` if the template will not show all of it.
  [[nodiscard]] Value nested(const Value& schema, int depth, bool& is_lossy) const {
    SplitSchema parts = split(schema, depth);
    const std::string text = parts.text();
    if (!text.empty()) put_keyword(parts.shown, "description", Value::text(text, Origin::request));
    is_lossy = is_lossy || (!text.empty() && !quirks_.shows_nested_schemas && depth > 1);
    return Value(std::move(parts.shown));
  }

  void split_properties(const Value& properties, int depth, SplitSchema& parts) const {
    Dict shown;
    Dict hidden;
    for (const auto& [name, schema] : properties.dict().entries()) {
      bool is_lossy = is_among(name.view(), quirks_.reserved_parameters);
      if (!is_lossy) shown.set(name, nested(schema, depth + 1, is_lossy));
      if (is_lossy) hidden.set(name, schema);
    }
    put_keyword(parts.shown, "properties", Value(std::move(shown)));
    if (!hidden.entries().empty()) put_keyword(parts.rest, "properties", Value(std::move(hidden)));
  }

  void split_items(const Value& items, int depth, SplitSchema& parts) const {
    bool is_lossy = false;
    const Value shown = nested(items, depth + 1, is_lossy);
    put_keyword(parts.shown, "items", shown);
    // Some templates write "any[]" for all but the shortest types.
    const bool is_simple = shown.dict().entries().size() <= 1;
    if (is_lossy || (!quirks_.shows_nested_schemas && !is_simple))
      put_keyword(parts.rest, "items", items);
  }

  const FormatQuirks& quirks_;
};

}  // namespace

Tool shown_tool(Tool tool, const FormatQuirks& quirks, const TemplateTraits& traits) {
  const bool has_properties = keyword(tool.parameters, "properties", Type::dict).truthy();
  if (traits.shows_whole_schema && (has_properties || traits.shows_schema_without_properties) &&
      (traits.takes_null_type || !has_null_type(tool.parameters))) {
    return tool;
  }
  SplitSchema parts = SchemaSplitter(quirks).split(Inliner(tool.parameters).run(), 0);
  add_paragraph(tool.description, parts.text());
  tool.parameters = Value(std::move(parts.shown));
  return tool;
}

}  // namespace tandem::api
