#include "text/tool_formats/kimi_declarations.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "text/jinja/print.h"

namespace tandem {
namespace {

using jinja::Value;

Value with_sorted_keys(const Value& value) {
  if (value.is(Value::Type::list)) {
    std::vector<Value> items = value.items();
    for (Value& item : items) item = with_sorted_keys(item);
    return Value(std::move(items));
  }
  if (!value.is(Value::Type::dict)) return value;
  std::map<std::string_view, const jinja::Dict::Entry*> entries;
  for (const jinja::Dict::Entry& entry : value.dict().entries())
    entries[entry.first.view()] = &entry;
  jinja::Dict sorted;
  for (const auto& [name, entry] : entries)
    sorted.set(entry->first, with_sorted_keys(entry->second));
  return Value(std::move(sorted));
}

// Writes functions as TypeScript. Its text means nothing once it has failed.
class TypeScriptWriter {
 public:
  [[nodiscard]] bool has_failed() const { return has_failed_; }

  std::string function(const Value& function) {
    const Value& parameters = *function.dict().find("parameters");
    definitions_ = member(parameters, "$defs", Value::Type::dict);
    refers_to_root_ = false;
    refuse_any(parameters, {"anyOf", "$ref"});
    std::string text;
    std::string argument = object(parameters, "");
    if (refers_to_root_) {
      const std::vector<std::string> all = fields(parameters, "  ", false);
      text = fmt::format("interface parameters {{\n{}\n}}\n", fmt::join(all, ",\n"));
      argument = "parameters";
    }
    if (definitions_ != nullptr) {
      for (const auto& [name, schema] : definitions_->dict().entries())
        text +=
            fmt::format("{}interface {} {}\n", comment(schema, ""), name.view(), type(schema, ""));
    }
    return fmt::format("{}{}type {} = (_: {}) => any;\n", text, comment(function, ""),
                       function.dict().find("name")->view(), argument);
  }

 private:
  // Indentation multiplies the size of a deep schema.
  static constexpr size_t kMostIndentBytes = size_t{4} << 20;

  const Value* member(const Value& schema, std::string_view key,
                      std::optional<Value::Type> wanted = std::nullopt) {
    const Value* value = schema.is(Value::Type::dict) ? schema.dict().find(key) : nullptr;
    if (value == nullptr || value->is(Value::Type::none)) return nullptr;
    if (!wanted || value->is(*wanted)) return value;
    has_failed_ = true;
    return nullptr;
  }

  void refuse_any(const Value& schema, std::initializer_list<std::string_view> keys) {
    for (const std::string_view key : keys) has_failed_ |= member(schema, key) != nullptr;
  }

  std::string line(std::string_view indent, std::string_view text) {
    indent_bytes_ += indent.size();
    has_failed_ |= indent_bytes_ > kMostIndentBytes;
    return has_failed_ ? "" : fmt::format("{}{}", indent, text);
  }

  std::string comment(const Value& schema, std::string_view indent) {
    const Value* description = member(schema, "description", Value::Type::string);
    if (description == nullptr || !description->truthy()) return "";
    const std::string_view rest = description->view();
    std::string text;
    for (size_t at = 0; at <= rest.size();) {
      const size_t end = std::min(rest.find('\n', at), rest.size());
      if (end > at) text += line(indent, fmt::format("// {}", rest.substr(at, end - at)));
      text += '\n';
      at = end + 1;
    }
    return text;
  }

  // Returns the schema's one type, unless another keyword decides how it is written.
  std::string_view plain_type(const Value& schema) {
    for (const std::string_view key : {"$ref", "anyOf", "enum"}) {
      if (member(schema, key) != nullptr) return "";
    }
    const Value* name = member(schema, "type");
    return name != nullptr && name->is(Value::Type::string) ? name->view() : "";
  }

  // Returns the comments before a field or an item: its description, and its bounds.
  std::string notes(const Value& schema, std::string_view indent) {
    constexpr std::pair<std::string_view, std::string_view> kBounds[]{
        {"string", "maxLength"}, {"string", "minLength"}, {"string", "pattern"},
        {"number", "maximum"},   {"number", "minimum"},   {"integer", "maximum"},
        {"integer", "minimum"},  {"array", "maxItems"},   {"array", "minItems"}};
    const std::string_view own = plain_type(schema);
    std::vector<std::string> bounds;
    for (const auto& [name, key] : kBounds) {
      if (const Value* bound = name == own ? member(schema, key) : nullptr)
        bounds.push_back(fmt::format("{}: {}", key, jinja::to_string(*bound).view()));
    }
    return comment(schema, indent) +
           (bounds.empty() ? "" : line(indent, fmt::format("// {}\n", fmt::join(bounds, ", "))));
  }

  std::vector<std::string> fields(const Value& schema, const std::string& indent,
                                  bool required_first) {
    const Value* properties = member(schema, "properties", Value::Type::dict);
    if (properties == nullptr) return {};
    std::set<std::string_view> required;
    if (const Value* names = member(schema, "required", Value::Type::list)) {
      for (const Value& name : names->items()) {
        if (name.is(Value::Type::string)) required.insert(name.view());
      }
    }
    std::vector<std::string> first;
    std::vector<std::string> last;
    for (const auto& [name, property] : properties->dict().entries()) {
      std::string text = notes(property, indent);
      if (const Value* usual = member(property, "default")) {
        const Value shown =
            usual->is_number() ? jinja::to_repr(*usual) : jinja::to_json(*usual, {});
        text += line(indent, fmt::format("// Default: {}\n", shown.view()));
      }
      const bool is_required = required.contains(name.view());
      text += line(indent, fmt::format("{}{}: {}", name.view(), is_required ? "" : "?",
                                       type(property, indent)));
      (is_required || !required_first ? first : last).push_back(std::move(text));
    }
    std::ranges::move(last, std::back_inserter(first));
    return first;
  }

  std::string object(const Value& schema, const std::string& indent) {
    refuse_any(schema, {"oneOf", "allOf", "if", "patternProperties", "dependentSchemas"});
    const std::string inner = indent + "  ";
    std::vector<std::string> all = fields(schema, inner, true);
    if (const Value* others = member(schema, "additionalProperties")) {
      const bool has_none = others->is(Value::Type::boolean) && !others->truthy();
      all.push_back(line(inner, "[k: string]: " + (has_none ? "never" : type(*others, inner))));
    }
    return all.empty() ? "{}" : fmt::format("{{\n{}\n{}}}", fmt::join(all, ",\n"), indent);
  }

  std::string array(const Value& schema, const std::string& indent) {
    refuse_any(schema, {"prefixItems"});
    const Value* items = member(schema, "items");
    if (items == nullptr || !items->truthy()) return "Array<any>";
    const std::string inner = indent + "  ";
    const std::string above = notes(*items, inner);
    if (above.empty()) return fmt::format("Array<{}>", type(*items, indent));
    return fmt::format("Array<\n{}{}{}\n{}>", above, inner, type(*items, inner), indent);
  }

  std::string reference(std::string_view target) {
    constexpr std::string_view kDefined = "#/$defs/";
    if (target == "#") {
      refers_to_root_ = true;
      return "parameters";
    }
    const std::string_view name =
        target.starts_with(kDefined) ? target.substr(kDefined.size()) : "";
    has_failed_ |= definitions_ == nullptr || definitions_->dict().find(name) == nullptr;
    return std::string(name);
  }

  static std::string type_named(std::string_view name) {
    return std::string(name == "integer"  ? "number"
                       : name == "object" ? "{}"
                       : name == "array"  ? "Array<any>"
                                          : name);
  }

  std::string type(const Value& schema, const std::string& indent) {
    if (schema.is(Value::Type::boolean)) return schema.truthy() ? "any" : "null";
    if (schema.is(Value::Type::dict) && !schema.truthy()) return "any";
    const std::string_view own = plain_type(schema);
    if (own == "object") return object(schema, indent);
    if (own == "array") return array(schema, indent);
    if (!own.empty()) return type_named(own);

    refuse_any(schema, {"properties", "items"});
    if (const Value* target = member(schema, "$ref", Value::Type::string))
      return reference(target->view());
    std::vector<std::string> choices;
    if (const Value* schemas = member(schema, "anyOf", Value::Type::list)) {
      for (const Value& each : schemas->items()) choices.push_back(type(each, indent));
    } else if (const Value* values = member(schema, "enum", Value::Type::list)) {
      for (const Value& each : values->items()) {
        choices.push_back(fmt::format("{0}{1}{0}", each.is(Value::Type::string) ? "\"" : "",
                                      jinja::to_string(each).view()));
      }
    } else if (const Value* names = member(schema, "type", Value::Type::list)) {
      for (const Value& each : names->items())
        choices.push_back(type_named(jinja::to_string(each).view()));
    }
    has_failed_ |= choices.empty();
    return fmt::format("{}", fmt::join(choices, " | "));
  }

  const Value* definitions_ = nullptr;
  size_t indent_bytes_ = 0;
  bool refers_to_root_ = false;
  bool has_failed_ = false;
};

}  // namespace

void declare_kimi_tools(jinja::Dict& variables) {
  const Value tools = with_sorted_keys(*variables.find("tools"));
  variables.set(Value::text("tools"), tools);
  TypeScriptWriter writer;
  std::string text = "# Tools\n\n## functions\nnamespace functions {\n";
  for (const Value& tool : tools.items()) text += writer.function(*tool.dict().find("function"));
  if (!writer.has_failed())
    variables.set(Value::text("tools_ts_str"), Value::text(text + "}\n", Origin::request));
}

}  // namespace tandem
