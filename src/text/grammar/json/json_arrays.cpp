// The rules for arrays.

#include <algorithm>
#include <set>
#include <utility>

#include "text/grammar/json/json_rules.h"

namespace tandem::grammar {

using jinja::Value;

// A constraint like `contains`: among the items from `start` on, the number that meet the schema
// (or fail it, if `meets` is false) must be within `count`.
struct JsonRules::WantedItems {
  const Value* schema;
  bool meets;
  Range count;
  int start;
};

std::vector<JsonRules::WantedItems> JsonRules::wanted_items(const Shape& shape) {
  std::vector<WantedItems> wanted;
  for (const Keywords* part : shape.parts) {
    if (part->find("contains") == nullptr) continue;
    const Value* fewest = part->find("minContains");
    const Value* most = part->find("maxContains");
    const Range count{fewest != nullptr ? count_in(*fewest) : 1,
                      most != nullptr ? count_in(*most) : kUnbounded};
    wanted.push_back({part->find("contains"), true, count, 0});
  }
  for (const Shape::Denial& denial : shape.denied) {
    if (denial.keyword != "items") continue;
    const Value* prefix = denial.owner->find("prefixItems");
    wanted.push_back({denial.value,
                      false,
                      {1, kUnbounded},
                      prefix != nullptr ? static_cast<int>(prefix->items().size()) : 0});
  }
  return wanted;
}

// Counts the earlier items that could use up a value which this item needs under `uniqueItems`.
int JsonRules::rivals_before(const Shape& shape, int place) {
  const Shape own = schema_.item(shape, place);
  int rivals = 0;
  for (int earlier = 0; earlier < place; ++earlier) {
    Shape both = schema_.item(shape, earlier);
    both.types &= own.types;
    for (const Keywords* part : own.parts) add_once(both.parts, part);
    if (schema_.possible_types(both) != 0) ++rivals;
  }
  return rivals;
}

// There is a node for each array position that differs from the others, and for each count of
// wanted items. Beyond those positions, a counter keeps the length within its bounds.
Node JsonRules::array(Node from, const Shape& shape, Form form) {
  constexpr int kMostUnrolledItems = 256;
  std::vector<WantedItems> wanted = wanted_items(shape);
  Range length = shape.range("minItems", "maxItems");
  int fixed = 0;  // The number of items that have schemas of their own.
  for (const Value* prefix : shape.all("prefixItems"))
    fixed = std::max<int>(fixed, std::ssize(prefix->items()));
  for (const WantedItems& each : wanted) fixed = std::max(fixed, each.start);
  for (const Shape::Denial& denial : shape.denied) {
    if (denial.keyword != "prefixItems") continue;
    fixed = std::max(fixed, static_cast<int>(denial.index) + 1);
    length.fewest = std::max(length.fewest, static_cast<int>(denial.index) + 1);
  }
  if (shape.exact != nullptr) {
    const auto size = static_cast<int>(shape.exact->items().size());
    length = {std::max(length.fewest, size), std::min(length.most, size)};
    fixed = std::max(fixed, size);
  }
  // A counter cannot reserve positions for the wanted items that are still to come.
  if (!wanted.empty() && length.most != kUnbounded) {
    length.most = std::min<int64_t>(length.most, int64_t{length.fewest} + kMostUnrolledItems);
    fixed = std::max(fixed, length.most);
  }
  if (length.fewest > length.most) return builder_.node();
  for (WantedItems& each : wanted) {
    if (each.count.most >= length.most) each.count.most = kUnbounded;
    // A counter also cannot tell that too few items are left to reach the length.
    if (each.count.most != kUnbounded && length.fewest <= kMostUnrolledItems)
      fixed = std::max(fixed, length.fewest - 1);
  }
  const int last_place = fixed + 1;
  const bool counts =
      length.fewest > last_place || (length.most > last_place && length.most != kUnbounded);
  // If the length does not need the loop's counter, the counter can bound the wanted items instead.
  // It then stops them only where the array may close.
  const bool counts_wanted = !counts && wanted.size() == 1 && wanted[0].count.most != kUnbounded &&
                             wanted[0].count.most - last_place > wanted[0].count.fewest;
  const Builder::Loop loop = builder_.loop(counts          ? length
                                           : counts_wanted ? Range{0, wanted[0].count.most}
                                                           : Range());
  const Value* unique = length.most > 1 ? shape.first("uniqueItems") : nullptr;
  if (unique != nullptr && shape.exact != nullptr) {
    std::set<std::string> items;
    for (const Value& item : shape.exact->items())
      builder_.budget.spend(4 + items.insert(canonical_json(item)).first->size() / 2);
    if (items.size() < shape.exact->items().size()) return builder_.node();
    unique = nullptr;
  }
  const bool is_json = form != Form::elements;
  if (unique != nullptr && !is_json)
    schema_.reader.reject(*unique, "cannot be enforced in this format of calls. Leave it out.");

  using Progress = std::pair<int, std::vector<int>>;  // The position, and the wanted items so far.
  std::map<Progress, Node> nodes{{{0, std::vector<int>(wanted.size())},
                                  open_bracket(from, is_json ? "[" : "", unique != nullptr)}};
  const Node closing = builder_.node();
  // A step never leads to a smaller key, so the loop visits every node that it adds.
  for (const auto& [progress, at] : nodes) {
    const auto& [place, found] = progress;
    bool may_close = place >= std::min(length.fewest, last_place);
    for (size_t index = 0; index < wanted.size(); ++index)
      may_close = may_close && found[index] >= wanted[index].count.fewest;
    if (may_close)
      builder_.link(place == 0 ? at : gap(builder_.guarded(at, loop.leave), ""), closing);
    if (place == length.most && !counts) continue;

    const auto separator = [&, is_first = place == 0](Node after) {
      if (!is_json) {
        return builder_.literal(
            after, fmt::format("{}{}{}", syntax_->key_start, kItemTag, syntax_->key_end));
      }
      return is_first ? gap(after, "") : gap(builder_.literal(after, ","), " ");
    };
    const Node counted = separator(builder_.guarded(at, loop.step));
    const Node uncounted = counts_wanted ? separator(at) : counted;
    // Each bit of `chosen` says that the item counts towards one entry of `wanted`.
    for (uint64_t chosen = 0; chosen >> std::min<size_t>(wanted.size(), 63) == 0; ++chosen) {
      Shape item = schema_.item(shape, place);
      builder_.budget.spend(8 + wanted.size());
      Progress next{std::min(place + 1, last_place), found};
      for (size_t index = 0; index < wanted.size(); ++index) {
        const auto& [schema, meets, count, start] = wanted[index];
        const bool is_bounded = count.most != kUnbounded;
        if (index < 63 && (chosen >> index & 1) != 0) {
          item = meets ? schema_.with(std::move(item), *schema)
                       : Schema::without(std::move(item), *schema);
          if (!counts_wanted || found[index] < count.fewest) ++next.second[index];
          if (place < start || next.second[index] > (is_bounded ? count.most : count.fewest))
            item.types = 0;
        } else if (is_bounded) {
          item = Schema::without(std::move(item), *schema);
        }
      }
      if (item.types == 0) continue;
      if (!is_json) item.bare_among = types_read(item);
      const Node rule =
          rule_for(std::move(item), is_json ? Form::json : Form::bare_value, place < length.fewest);
      if (unique != nullptr && chosen == 0 && place < length.fewest && place <= fixed) {
        const int needed =
            rivals_before(shape, place) + (place == fixed ? length.fewest - fixed : 1);
        if (needed > 1) varieties_.push_back({{rule}, needed, unique});
      }
      const auto [entry, is_new] = nodes.try_emplace(std::move(next));
      if (is_new) entry->second = builder_.node();
      Node after = builder_.call(chosen != 0 ? counted : uncounted, rule);
      if (!is_json) after = builder_.literal(builder_.literal(after, kItemTag), syntax_->key_end);
      builder_.link(after, entry->second);
    }
  }
  return builder_.literal(closing, is_json ? "]" : "");
}

}  // namespace tandem::grammar
