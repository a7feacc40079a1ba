#include "text/grammar/json/schema_index.h"

#include <charconv>

#include "base/error.h"

namespace tandem::grammar {
namespace {

using jinja::Value;
using Type = Value::Type;

std::string_view text_at(const Value& schema, std::string_view keyword) {
  const Value* value = schema.dict().find(keyword);
  return value != nullptr && value->is(Type::string) ? value->view() : "";
}

std::string_view last_segment(std::string_view address) {
  return address.substr(address.rfind('/') + 1);
}

bool ends_with_segments(std::string_view address, std::string_view end) {
  return address.size() > end.size() && address[address.size() - end.size() - 1] == '/' &&
         address.ends_with(end);
}

// Unescapes one step of a JSON pointer in a URI's fragment.
std::string unescaped(std::string_view step) {
  std::string text;
  for (size_t at = 0; at < step.size(); ++at) {
    const std::string_view next = step.substr(at + 1, 2);
    uint8_t byte = 0;
    if (step[at] == '%' && next.size() == 2 &&
        std::from_chars(next.begin(), next.end(), byte, 16).ptr == next.end()) {
      text += static_cast<char>(byte);
      at += 2;
    } else if (step[at] == '~' && !next.empty()) {
      text += step[++at] == '1' ? '/' : '~';
    } else {
      text += step[at];
    }
  }
  return text;
}

}  // namespace

SchemaIndex::SchemaIndex(const Value& root, Budget& budget) : budget_(budget) {
  add(root, {nullptr, "#", &root});
  for (const auto& [address, resource] : resources_)
    addresses_[last_segment(address)].push_back(address);
}

void SchemaIndex::add(const Value& value, Place place) {
  budget_.spend(4);
  if (value.is(Type::dict)) {
    // Draft 4 has `id`, and before 2019 an anchor is an id that starts with #.
    const std::string_view id = text_at(value, value.dict().find("$id") != nullptr ? "$id" : "id");
    const std::string_view address = id.substr(0, id.find('#'));
    if (!address.empty()) resources_.try_emplace(address, &value);
    // Many schemas put ids on their parts, and still use "#" to mean the root.
    const bool has_definitions =
        value.dict().find("$defs") != nullptr || value.dict().find("definitions") != nullptr;
    if (!address.empty() && has_definitions) place.resource = &value;
    if (id.starts_with('#')) anchors_.try_emplace({place.resource, id.substr(1)}, &value);
    for (const char* keyword : {"$anchor", "$dynamicAnchor"}) {
      const std::string_view anchor = text_at(value, keyword);
      if (!anchor.empty()) anchors_.try_emplace({place.resource, anchor}, &value);
    }
    for (const auto& [key, inner] : value.dict().entries()) {
      add(inner, {&value, std::string(key.view()), place.resource});
    }
  }
  for (size_t index = 0; value.is(Type::list) && index < value.items().size(); ++index) {
    add(value.items()[index], {&value, std::to_string(index), place.resource});
  }
  places_.emplace(&value, std::move(place));
}

std::string SchemaIndex::name_of(const Value& value) const {
  const Place& own = places_.at(&value);
  if (own.parent == nullptr) return "it";
  constexpr size_t kMostPathBytes = 300;
  std::vector<std::string_view> steps;
  for (const Value* at = own.parent; at != nullptr; at = places_.at(at).parent) {
    steps.emplace_back(places_.at(at).step);
  }
  std::string path;
  for (; !steps.empty() && path.size() <= kMostPathBytes; steps.pop_back()) {
    if (!path.empty()) path += '/';
    path += steps.back().substr(0, kMostPathBytes);
  }
  return fmt::format("'{}' at {}", printable(own.step), printable(path, kMostPathBytes));
}

const Value* SchemaIndex::resource_at(std::string_view address) const {
  if (const auto exact = resources_.find(address); exact != resources_.end()) return exact->second;
  const auto alike = addresses_.find(last_segment(address));
  if (alike == addresses_.end()) return nullptr;
  for (const std::string_view own : alike->second) {
    budget_.spend(1 + address.size() / 256);
    // Either address may be relative, while the other is absolute.
    if (ends_with_segments(own, address) || ends_with_segments(address, own))
      return resources_.at(own);
  }
  return nullptr;
}

const Value* SchemaIndex::resolve(const Value& reference) const {
  const std::string_view address = reference.view().substr(0, reference.view().find('#'));
  const Value* value = address.empty() ? places_.at(&reference).resource : resource_at(address);
  std::string_view rest =
      reference.view().substr(std::min(address.size() + 1, reference.view().size()));
  if (!rest.empty() && !rest.starts_with('/')) {
    const auto anchor = anchors_.find({value, rest});
    return anchor != anchors_.end() ? anchor->second : nullptr;
  }
  while (value != nullptr && rest.find('/') != std::string_view::npos) {
    rest.remove_prefix(rest.find('/') + 1);
    const std::string step = unescaped(rest.substr(0, rest.find('/')));
    size_t index = SIZE_MAX;
    std::from_chars(step.data(), step.data() + step.size(), index);
    const bool is_item = value->is(Type::list) && index < value->items().size();
    value = is_item                 ? &value->items()[index]
            : value->is(Type::dict) ? value->dict().find(step)
                                    : nullptr;
  }
  return value;
}

}  // namespace tandem::grammar
