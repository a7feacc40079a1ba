#include "text/tool_formats/element_values.h"

#include <algorithm>
#include <optional>

#include "json/writer.h"
#include "text/grammar/json/argument_syntax.h"
#include "text/grammar/json/schema.h"
#include "text/jinja/json_input.h"

namespace tandem {
namespace {

using grammar::Shape;
namespace types = grammar::types;

class ElementTyper {
 public:
  // `parameters` must outlive this.
  ElementTyper(const jinja::Value& parameters, grammar::KeywordReader::Scope scope)
      : schema_(parameters, budget_, false, {{}, scope}) {}

  std::string argument(const Element& element) {
    const grammar::Types declared = schema_.parameter_types(element.name);
    std::vector<Shape> shapes;
    for (const Shape& call : schema_.leaves(schema_.root())) {
      Shape shape = schema_.property(call, element.name);
      shape.types &= declared;
      std::ranges::move(schema_.leaves(std::move(shape)), std::back_inserter(shapes));
    }
    return best(element, shapes).json;
  }

 private:
  struct Reading {
    std::string json;
    int misfits = 0;  // How often the value breaks its schema.
  };
  // The grammar keeps a string from looking like a value of another type, so that reading comes
  // after the others. But an empty element is null only if it can be nothing else.
  enum class Kind : uint8_t { literal, array, object, string, null };

  Reading best(const Element& element, const std::vector<Shape>& shapes) {
    std::optional<Reading> found;
    for (const Kind kind : {Kind::literal, Kind::array, Kind::object, Kind::string, Kind::null}) {
      for (const Shape& shape : shapes) {
        budget_.spend(1 + element.text.size() / 64);
        std::optional<Reading> reading = read_as(kind, element, shape);
        if (!reading) continue;
        if (!is_among_listed(reading->json, shape)) ++reading->misfits;
        if (reading->misfits == 0) return *reading;
        if (!found || reading->misfits < found->misfits) found = std::move(reading);
      }
    }
    if (found) return *found;
    return {best(element, {Shape()}).json, 1};
  }

  bool is_among_listed(const std::string& json, const Shape& shape) {
    const std::optional<grammar::Values> listed = schema_.listed(shape);
    if (!listed) return true;
    const std::optional<jinja::Value> value = jinja::JsonReader("An argument").read_generated(json);
    if (!value) return false;
    const std::string own = grammar::canonical_json(*value);
    return std::ranges::any_of(
        *listed, [&](const jinja::Value* each) { return grammar::canonical_json(*each) == own; });
  }

  std::optional<Reading> read_as(Kind kind, const Element& element, const Shape& shape) {
    const grammar::Types wanted = shape.meant_types();
    const auto allows = [&](grammar::Types type) { return (wanted & type) != 0; };
    const bool has_children = !element.children.empty();
    const bool is_empty = !has_children && element.text.empty();
    const bool may_hold = has_children || (is_empty && wanted != types::kAny);
    if (kind == Kind::array && may_hold && allows(types::kArray)) return array(element, shape);
    if (kind == Kind::object && may_hold && allows(types::kObject)) return object(element, shape);
    if (has_children) return std::nullopt;
    if (kind == Kind::string && allows(types::kString)) {
      const bool is_short = is_empty && shape.range("minLength", "maxLength").fewest > 0;
      return Reading{JsonWriter().string(element.text).take(), is_short ? 1 : 0};
    }
    if (kind == Kind::null && is_empty && allows(types::kNull)) return Reading{"null"};
    if (kind != Kind::literal) return std::nullopt;
    const auto value = jinja::JsonReader("An argument").read_generated(element.text);
    const grammar::Types own = value ? types::of(*value) : types::kString;
    // An array or object in JSON is not this format's, so it counts only if it cannot be a string.
    if (own == types::kString || !allows(own) || (own >= types::kArray && allows(types::kString)))
      return std::nullopt;
    return Reading{element.text};
  }

  void add_part(const Element& child, Shape shape, Reading& whole) {
    const Reading part = best(child, schema_.leaves(std::move(shape)));
    whole.json += part.json;
    whole.misfits += part.misfits;
  }

  std::optional<Reading> array(const Element& element, const Shape& shape) {
    const std::vector<Element>& items = element.children;
    if (std::ranges::count(items, grammar::kItemTag, &Element::name) < std::ssize(items))
      return std::nullopt;
    const grammar::Range length = shape.range("minItems", "maxItems");
    Reading whole{"[",
                  std::ssize(items) < length.fewest || std::ssize(items) > length.most ? 1 : 0};
    for (size_t index = 0; index < items.size(); ++index) {
      if (index > 0) whole.json += ", ";
      add_part(items[index], schema_.item(shape, index), whole);
    }
    whole.json += ']';
    return whole;
  }

  Reading object(const Element& element, const Shape& shape) {
    const std::vector<Element>& members = element.children;
    Reading whole{"{", std::ssize(members) < shape.range("minProperties", "").fewest ? 1 : 0};
    for (const std::string_view name : shape.required()) {
      budget_.spend(1 + members.size() / 16);
      if (std::ranges::count(members, name, &Element::name) == 0) ++whole.misfits;
    }
    for (const Element& member : members) {
      if (&member != members.data()) whole.json += ", ";
      whole.json += JsonWriter().string(member.name).take() + ": ";
      Shape own = schema_.property(shape, member.name);
      // An alternative that declares the member knows its type better.
      if (own == Shape() && shape.first("properties") != nullptr) ++whole.misfits;
      add_part(member, std::move(own), whole);
    }
    whole.json += '}';
    return whole;
  }

  grammar::Budget budget_;
  grammar::Schema schema_;
};

}  // namespace

std::string element_as_json(const Element& argument, const jinja::Value& parameters) {
  using Scope = grammar::KeywordReader::Scope;
  // A schema that is too large to read whole still says what is a string.
  for (const Scope scope : {Scope::all, Scope::outline}) {
    try {
      return ElementTyper(parameters, scope).argument(argument);
    } catch (const RequestError&) {
      continue;
    }
  }
  const jinja::Value any(true);
  return ElementTyper(any, Scope::outline).argument(argument);
}

}  // namespace tandem
