#include "text/grammar/json/keywords.h"

#include <algorithm>
#include <utility>

#include "text/grammar/json/numbers.h"
#include "text/grammar/json/string_formats.h"

namespace tandem::grammar {

using jinja::Value;
using Type = Value::Type;

struct KeywordReader::Rule {
  enum Holds : uint8_t {
    anything,
    count,
    number,
    step,
    text,
    pattern,
    list,
    names,
    schema,
    schema_or_list,
    schemas_by_name,
    schemas_by_pattern,
    dependencies,
    // These kinds apply to the same value as the schema that holds them.
    applied_schema,
    applied_list,
    reference,
    unenforceable,
  };

  std::string_view name;
  Holds holds;
  Types types = types::kAny;  // The keyword does not constrain values of other types.
};

namespace {

constexpr int kMostAppliedDepth = 64;

std::optional<Types> named_types(const Value& names) {
  constexpr std::pair<std::string_view, Types> kNames[]{
      {"null", types::kNull},     {"boolean", types::kBoolean}, {"integer", types::kInteger},
      {"number", types::kNumber}, {"string", types::kString},   {"array", types::kArray},
      {"object", types::kObject}, {"any", types::kAny}};
  Types all = 0;
  for (const Value& name : one_or_many(names)) {
    const auto* known = std::ranges::find_if(kNames, [&](const auto& each) {
      return name.is(Type::string) && name.view() == each.first;
    });
    if (known == std::end(kNames)) return std::nullopt;
    all |= known->second;
  }
  return all;
}

bool is_list_of_names(const Value& value) {
  return value.is(Type::list) && std::ranges::all_of(value.items(), [](const Value& name) {
           return name.is(Type::string);
         });
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool is_costly(std::string_view name) {
  return name.starts_with("dependen") || name.starts_with("unevaluated") ||
         is_among(name, {"pattern", "patternProperties", "propertyNames", "format", "multipleOf",
                         "contains", "uniqueItems", "minProperties", "maxProperties", "oneOf",
                         "not", "if"});
}

bool is_within(KeywordReader::Scope scope, std::string_view name) {
  if (scope != KeywordReader::Scope::outline)
    return scope == KeywordReader::Scope::all || !is_costly(name);
  return is_among(
      name, {"$ref", "properties", "additionalProperties", "required", "prefixItems", "items"});
}

// Translates a keyword to its name in draft 2020-12. Older drafts list the first items under
// `items`, and make a bound exclusive with a flag. Returns an empty name for a keyword that has no
// effect.
std::string_view current_name(std::string_view name, const jinja::Dict& schema) {
  const auto has = [&](std::string_view other, Type type) {
    const Value* value = schema.find(other);
    return value != nullptr && value->is(type);
  };
  const auto is_flagged = [&](std::string_view flag) {
    return has(flag, Type::boolean) && schema.find(flag)->truthy();
  };
  if (name == "items" && has(name, Type::list)) return "prefixItems";
  if (name == "additionalItems") return has("items", Type::list) ? "items" : "";
  if (name == "minimum" && is_flagged("exclusiveMinimum")) return "exclusiveMinimum";
  if (name == "maximum" && is_flagged("exclusiveMaximum")) return "exclusiveMaximum";
  if ((name.starts_with("exclusive") || name == "required") && has(name, Type::boolean)) return "";
  if (name == "dependentRequired" || name == "dependentSchemas") return "dependencies";
  if (name == "uniqueItems" && !schema.find(name)->truthy()) return "";
  return name;
}

}  // namespace

const Value* Keywords::find(std::string_view name) const {
  const auto found = std::ranges::find(entries, name, &Entry::first);
  return found != entries.end() ? found->second : nullptr;
}

int count_in(const Value& count) {
  return static_cast<int>(std::min<double>(count.number(), kUnbounded));
}

std::span<const Value> one_or_many(const Value& value) {
  return value.is(Type::list) ? std::span(value.items()) : std::span(&value, 1);
}

KeywordReader::KeywordReader(const Value& root, Terms& terms, bool is_strict, Omissions omissions)
    : index_(root, terms.budget()),
      terms_(terms),
      is_strict_(is_strict),
      dropped_(std::move(omissions.dropped)),
      scope_(omissions.scope) {
  const Value* draft = root.is(Type::dict) ? root.dict().find("$schema") : nullptr;
  ref_stands_alone_ = draft != nullptr && draft->is(Type::string) &&
                      draft->view().find("/draft-0") != std::string_view::npos;
}

void KeywordReader::reject(const Value& keyword, std::string_view fault) const {
  throw KeywordError(fmt::format("{} {}", index_.name_of(keyword), fault), keyword,
                     is_costly(index_.step_to(keyword)));
}

void KeywordReader::warn(const Value& keyword, std::string_view fault) {
  warnings_.push_back(fmt::format("{} {}", index_.name_of(keyword), fault));
}

void KeywordReader::refuse(const Value& keyword, std::string_view fault) {
  if (is_strict_) reject(keyword, fault);
  warn(keyword, fault);
}

Term KeywordReader::pattern(std::string_view pattern, Dialects dialects, Match match) {
  const std::tuple key{pattern, dialects, match};
  if (const auto known = patterns_.find(key); known != patterns_.end()) return known->second;
  const Term term = read_pattern(pattern, match, terms_, dialects);
  return patterns_[key] = term;
}

std::string KeywordReader::pattern_fault(const Value& keyword, std::string_view text) {
  const size_t before = terms_.budget().spent();
  try {
    pattern(text, Dialects::every);
    return "";
  } catch (const TooLarge&) {
    // A cheap pattern is not to blame if it only came when the budget was nearly spent.
    if (terms_.budget().spent() - before < Budget::kMostSteps / 100) throw;
    reject(keyword, "is too large to enforce. Simplify it.");
  } catch (const RequestError& error) {
    return fmt::format("cannot be enforced: {}", error.what());
  }
}

bool KeywordReader::can_apply(Keywords& owner, const Value& schema, int depth) {
  if (open_.contains(&schema) || depth == kMostAppliedDepth) return false;
  const int height = read(schema, depth + 1).height + 1;
  if (height > kMostAppliedDepth) return false;
  owner.height = std::max(owner.height, height);
  return true;
}

// Returns why the keyword cannot be enforced, or an empty string if it can.
std::string KeywordReader::fault_of(Keywords& owner, const Rule& rule, const Value& value,
                                    int depth) {
  constexpr const char* kCircular =
      "refers to itself, or too deeply to others, with no property or item between.";
  const auto unless = [](bool is_right, const char* fault) { return is_right ? "" : fault; };
  const auto applies = [&](const Value& schema) { return can_apply(owner, schema, depth); };
  const bool is_number = (types::of(value) & types::kNumber) != 0;
  switch (rule.holds) {
    case Rule::anything:
      return "";
    case Rule::count:
      return unless(types::of(value) == types::kInteger && value.number() >= 0, "must be a count.");
    case Rule::number:
      return unless(is_number, "must be a number.");
    case Rule::step:
      return unless(is_number && value.number() > 0 && NumberRule(false).add_step(value, true),
                    "must be a number above 0, of at most 17 digits.");
    case Rule::text:
      return unless(value.is(Type::string), "must be a string.");
    case Rule::pattern:
      return value.is(Type::string) ? pattern_fault(value, value.view()) : "must be a string.";
    case Rule::list:
      return unless(value.is(Type::list), "must be a list.");
    case Rule::names:
      return unless(is_list_of_names(value), "must be a list of strings.");
    case Rule::schema:
    case Rule::schema_or_list:
      return unless(value.is(Type::dict) || value.is(Type::boolean) ||
                        (value.is(Type::list) && rule.holds == Rule::schema_or_list),
                    "must be a schema.");
    case Rule::applied_schema:
      return unless(applies(value), kCircular);
    case Rule::applied_list:
      if (!value.is(Type::list)) return "must be a list.";
      return unless(std::ranges::all_of(value.items(), applies), kCircular);
    case Rule::reference: {
      const Value* target = value.is(Type::string) ? index_.resolve(value) : nullptr;
      if (target == nullptr) return "leads nowhere. Point into this schema, as #/$defs/NAME.";
      return unless(applies(*target), kCircular);
    }
    case Rule::unenforceable:
      return "cannot be enforced. Leave it out.";
    default:
      break;
  }
  if (!value.is(Type::dict)) return "must be an object.";
  for (const auto& [key, inner] : value.dict().entries()) {
    if (rule.holds == Rule::schemas_by_pattern) {
      if (std::string fault = pattern_fault(value, key.view()); !fault.empty()) return fault;
    } else if (rule.holds == Rule::dependencies && !inner.is(Type::string)) {
      if (inner.is(Type::list) && !is_list_of_names(inner)) return "must list strings.";
      if (!inner.is(Type::list) && !applies(inner)) return kCircular;
    }
  }
  return "";
}

void KeywordReader::add(Keywords& keywords, const Rule& rule, const Value& value, int depth) {
  const jinja::Dict& schema = keywords.source->dict();
  std::string_view name = current_name(rule.name, schema);
  if (name.empty() || (value.is(Type::none) && name != "const")) return;
  if (name == "oneOf" && dropped_.count(&value) == 1) {
    name = "anyOf";
  } else if (dropped_.contains(&value)) {
    keywords.is_partial = true;
    return;
  }
  if (!is_within(scope_, name)) {
    warn(value, "is left out, as the whole schema cannot be enforced. Simplify it.");
    if (name != "oneOf" || scope_ == Scope::outline) {
      keywords.is_partial = true;
      return;
    }
    name = "anyOf";
  }
  if (const std::string fault = fault_of(keywords, rule, value, depth); !fault.empty()) {
    refuse(value, fault);
    keywords.is_partial = true;
  } else if (name == "format" && !format_pattern(value.view())) {
    // JSON Schema lets any string pass an unknown format. Zod has formats of its own, each with a
    // pattern.
    if (schema.find("pattern") == nullptr)
      warn(value, "is not a known format. Give a pattern too.");
  } else if (name == "contentSchema" || name == "contentMediaType") {
    warn(value, "only describes a string's content. Give a pattern too.");
  } else {
    keywords.entries.emplace_back(name, name == "$ref" ? index_.resolve(value) : &value);
  }
}

const Keywords& KeywordReader::read(const Value& schema, int depth) {
  using types::kArray, types::kNumber, types::kObject, types::kString;
  // As JSON Schema specifies, a keyword that is not listed here does not constrain a value.
  static constexpr Rule kRules[]{{"$ref", Rule::reference},
                                 {"$dynamicRef", Rule::unenforceable},
                                 {"$recursiveRef", Rule::unenforceable},
                                 {"allOf", Rule::applied_list},
                                 {"anyOf", Rule::applied_list},
                                 {"oneOf", Rule::applied_list},
                                 {"not", Rule::applied_schema},
                                 {"if", Rule::applied_schema},
                                 {"then", Rule::applied_schema},
                                 {"else", Rule::applied_schema},
                                 {"enum", Rule::list},
                                 {"const", Rule::anything},
                                 {"minimum", Rule::number, kNumber},
                                 {"maximum", Rule::number, kNumber},
                                 {"exclusiveMinimum", Rule::number, kNumber},
                                 {"exclusiveMaximum", Rule::number, kNumber},
                                 {"multipleOf", Rule::step, kNumber},
                                 {"minLength", Rule::count, kString},
                                 {"maxLength", Rule::count, kString},
                                 {"pattern", Rule::pattern, kString},
                                 {"format", Rule::text, kString},
                                 {"contentMediaType", Rule::anything, kString},
                                 {"contentSchema", Rule::anything, kString},
                                 {"items", Rule::schema_or_list, kArray},
                                 {"prefixItems", Rule::list, kArray},
                                 {"additionalItems", Rule::schema, kArray},
                                 {"unevaluatedItems", Rule::schema, kArray},
                                 {"contains", Rule::schema, kArray},
                                 {"minContains", Rule::count, kArray},
                                 {"maxContains", Rule::count, kArray},
                                 {"minItems", Rule::count, kArray},
                                 {"maxItems", Rule::count, kArray},
                                 {"uniqueItems", Rule::anything, kArray},
                                 {"properties", Rule::schemas_by_name, kObject},
                                 {"patternProperties", Rule::schemas_by_pattern, kObject},
                                 {"additionalProperties", Rule::schema, kObject},
                                 {"unevaluatedProperties", Rule::schema, kObject},
                                 {"propertyNames", Rule::schema, kObject},
                                 {"required", Rule::names, kObject},
                                 {"dependencies", Rule::dependencies, kObject},
                                 {"dependentRequired", Rule::dependencies, kObject},
                                 {"dependentSchemas", Rule::dependencies, kObject},
                                 {"minProperties", Rule::count, kObject},
                                 {"maxProperties", Rule::count, kObject}};

  const auto [entry, is_new] = read_.try_emplace(&schema);
  Keywords& keywords = entry->second;
  if (!is_new) return keywords;
  keywords.source = &schema;
  if (dropped_.contains(&schema)) return keywords;
  if (!schema.is(Type::dict)) {
    if (!schema.is(Type::boolean) && !schema.is(Type::none)) refuse(schema, "must be a schema.");
    if (schema.is(Type::boolean) && !schema.truthy()) keywords.types = 0;
    return keywords;
  }
  const bool only_ref = ref_stands_alone_ && schema.dict().find("$ref") != nullptr;
  if (const Value* names = schema.dict().find("type");
      names != nullptr && !only_ref && !dropped_.contains(names)) {
    const std::optional<Types> named = named_types(*names);
    if (!named) refuse(*names, "must name JSON's types, such as string.");
    keywords.types = named.value_or(types::kAny);
  }
  open_.insert(&schema);
  for (const auto& [key, value] : schema.dict().entries()) {
    const Rule* rule = std::ranges::find(kRules, key.view(), &Rule::name);
    if (rule == std::end(kRules) || (rule->types & keywords.types) == 0) continue;
    if (!only_ref || rule->name == "$ref") add(keywords, *rule, value, depth);
  }
  open_.erase(&schema);
  // If a keyword was dropped, these would wrongly apply to what it covered.
  for (const auto& [covering, rest] : {std::pair{"properties", "additionalProperties"},
                                       {"patternProperties", "additionalProperties"},
                                       {"prefixItems", "items"}}) {
    if (!keywords.is_partial || schema.dict().find(covering) == nullptr ||
        keywords.find(covering) != nullptr)
      continue;
    static const Value anything(true);
    const std::string_view name = rest;
    if (const Value* value = keywords.find(name))
      warn(*value, "depends on a keyword that is left out.");
    std::erase_if(keywords.entries,
                  [&](const Keywords::Entry& each) { return each.first == name; });
    keywords.entries.emplace_back(name, &anything);
  }
  return keywords;
}

}  // namespace tandem::grammar
