#include "text/grammar/json/shape.h"

#include <set>

namespace tandem::grammar {

using jinja::Value;
using Type = Value::Type;

Values Shape::all(std::string_view keyword) const {
  Values values;
  for (const Keywords* part : parts) {
    for (const auto& [name, value] : part->entries) {
      if (name == keyword) values.push_back(value);
    }
  }
  return values;
}

const Value* Shape::first(std::string_view keyword) const {
  const Values values = all(keyword);
  return values.empty() ? nullptr : values.front();
}

Values Shape::all_denied(std::string_view keyword) const {
  Values values;
  for (const Denial& denial : denied) {
    if (denial.keyword == keyword) values.push_back(denial.value);
  }
  return values;
}

Range Shape::range(std::string_view fewest, std::string_view most) const {
  Range range;
  for (const Value* bound : all(fewest)) range.fewest = std::max(range.fewest, count_in(*bound));
  for (const Value* bound : all(most)) range.most = std::min(range.most, count_in(*bound));
  for (const Denial& denial : denied) {
    const auto count = static_cast<int>(denial.index);
    if (denial.keyword == fewest) range.most = std::min(range.most, count - 1);
    if (denial.keyword == most)
      range.fewest = std::max(range.fewest, std::min(count, kUnbounded - 1) + 1);
  }
  return range;
}

std::vector<std::string_view> Shape::declared() const {
  std::vector<std::string_view> names;
  std::set<std::string_view> seen;
  const auto declare = [&](std::string_view name) {
    if (seen.insert(name).second) names.push_back(name);
  };
  for (const Value* properties : all("properties")) {
    for (const auto& [key, value] : properties->dict().entries()) declare(key.view());
  }
  for (const std::string_view name : required()) declare(name);
  for (const Value* dependencies : all("dependencies")) {
    for (const auto& [key, needs] : dependencies->dict().entries()) {
      declare(key.view());
      for (const Value& name : one_or_many(needs)) {
        if (name.is(Type::string)) declare(name.view());
      }
    }
  }
  return names;
}

std::vector<std::string_view> Shape::required() const {
  std::vector<std::string_view> names;
  if (exact != nullptr && exact->is(Type::dict)) {
    for (const auto& [key, value] : exact->dict().entries()) names.push_back(key.view());
  }
  for (const Value* list : all("required")) {
    for (const Value& name : list->items()) names.push_back(name.view());
  }
  for (const Member& member : members) {
    if (member.is_present) names.push_back(member.name);
  }
  return names;
}

bool Shape::forbids(std::string_view name) const {
  if (exact != nullptr && exact->is(Type::dict) && exact->dict().find(name) == nullptr) return true;
  return std::ranges::count(members, Member{name, false}) > 0;
}

Types Shape::meant_types() const {
  if (types != types::kAny || exact != nullptr || first("enum") != nullptr ||
      first("const") != nullptr)
    return types;
  if (first("properties") != nullptr) return types::kObject;
  return first("items") != nullptr ? types::kArray : types::kAny;
}

}  // namespace tandem::grammar
