// The rules for objects: which members come, and in what order.

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <utility>

#include "text/grammar/json/json_rules.h"

namespace tandem::grammar {

using jinja::Value;

namespace {

// How the members so far constrain the later members, which are identified by their index.
struct ObjectProgress {
  int count = 0;
  std::set<size_t> owed;
  std::set<size_t> barred;

  auto operator<=>(const ObjectProgress&) const = default;
};

// Each pair is a member, and one that it requires.
using Dependencies = std::vector<std::pair<size_t, size_t>>;

template <class Member>
Dependencies dependencies_of(const Shape& shape, const std::vector<Member>& members) {
  std::map<std::string_view, size_t> indices;
  for (const Member& each : members) indices.emplace(each.name, indices.size());
  Dependencies pairs;
  for (const Value* dependencies : shape.all("dependencies")) {
    for (const auto& [key, needs] : dependencies->dict().entries()) {
      for (const Value& need : one_or_many(needs)) {
        if (need.is(Value::Type::string))
          pairs.emplace_back(indices.at(key.view()), indices.at(need.view()));
      }
    }
  }
  return pairs;
}

// Each group of dependent members that has begun and not ended doubles the states. If too many are
// open at once, every group is moved up to its first member.
template <class Member>
void gather_dependent(std::vector<Member>& members, const Dependencies& dependencies) {
  constexpr int kMostOpenGroups = 8;
  std::vector<size_t> leaders(members.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](size_t index) {
    while (leaders[index] != index) index = leaders[index] = leaders[leaders[index]];
    return index;
  };
  for (const auto& [key, need] : dependencies) {
    const size_t one = leader_of(key);
    const size_t other = leader_of(need);
    leaders[std::max(one, other)] = std::min(one, other);
  }
  std::vector<std::vector<size_t>> groups(members.size());
  for (size_t index = 0; index < members.size(); ++index) groups[leader_of(index)].push_back(index);
  int open = 0;
  for (size_t index = 0; index < members.size() && open <= kMostOpenGroups; ++index) {
    const std::vector<size_t>& group = groups[leader_of(index)];
    if (index == group.front()) ++open;
    if (index == group.back()) --open;
  }
  if (open <= kMostOpenGroups) return;
  std::vector<Member> gathered;
  for (const std::vector<size_t>& group : groups) {
    for (const size_t index : group) gathered.push_back(members[index]);
  }
  members = std::move(gathered);
}

}  // namespace

Node JsonRules::object(Node from, const Shape& shape, Form form) {
  Members members = members_of(shape, form);
  const Range size = shape.range("minProperties", "maxProperties");
  const bool needs_other =
      std::ranges::any_of(std::array{"additionalProperties", "patternProperties", "propertyNames"},
                          [&](const char* keyword) { return !shape.all_denied(keyword).empty(); });
  if (size.fewest > size.most || (needs_other && !members.others)) return builder_.node();
  const bool is_json = form == Form::json;
  const auto required = std::ranges::count(members.declared, true, &Members::Declared::is_required);
  // A repeated key counts only once, so keys have to differ wherever their number matters.
  const bool counts_keys = members.others && size.fewest > required + 1;
  if (counts_keys) {
    const Value* keyword = shape.first("minProperties");
    if (keyword == nullptr) keyword = shape.all_denied("maxProperties").front();
    if (!is_json)
      schema_.reader.reject(
          *keyword, "can be at most 1 above the required keys in this format of calls. Lower it.");
    const auto lacking = static_cast<int>(size.fewest - std::ssize(members.declared));
    if (lacking > 1) varieties_.push_back({members.other_keys, lacking, keyword});
  }
  gather_dependent(members.declared, dependencies_of(shape, members.declared));
  const Dependencies dependencies = dependencies_of(shape, members.declared);

  const bool has_most =
      members.others ? size.most != kUnbounded : size.most < std::ssize(members.declared);
  // A counter bounds the optional members, unless a place must be reserved for one that is still
  // required.
  const bool counts_optional =
      has_most && size.most > required && dependencies.empty() && !needs_other && !counts_keys;
  const Builder::Loop optional =
      builder_.loop(counts_optional ? Range{0, static_cast<int>(size.most - required)} : Range());
  const bool is_bounded = has_most && !counts_optional;
  // All counts above this are equivalent.
  const int highest = is_bounded ? size.most : std::max(size.fewest, 1);
  const auto add_member = [&](Node at, bool is_first, Node rule, bool is_required) {
    if (!is_required) at = builder_.guarded(at, optional.step);
    if (is_json) at = is_first ? gap(at, "") : gap(builder_.literal(at, ","), " ");
    if (!is_json && !is_first && !syntax_->separator.empty())
      at = builder_.literal(at, syntax_->separator);
    return builder_.call(at, rule);
  };
  std::map<ObjectProgress, Node> nodes{{{}, open_bracket(from, is_json ? "{" : "", counts_keys)}};
  for (size_t index = 0; index < members.declared.size(); ++index) {
    std::map<ObjectProgress, Node> next;
    for (const auto& [progress, at] : nodes) {
      for (const bool is_present : {false, true}) {
        builder_.budget.spend(4 + dependencies.size());
        ObjectProgress after = progress;
        const bool is_owed = after.owed.erase(index) > 0 || members.declared[index].is_required;
        const bool is_barred = after.barred.erase(index) > 0 || after.count == size.most;
        if (is_present ? is_barred : is_owed) continue;
        for (const auto& [key, need] : dependencies) {
          if (is_present && key == index && need > index) after.owed.insert(need);
          if (!is_present && need == index && key > index) after.barred.insert(key);
        }
        if (is_present) after.count = std::min(after.count + 1, highest);
        const auto [entry, is_new] = next.try_emplace(std::move(after));
        if (is_new) entry->second = builder_.node();
        builder_.link(is_present ? add_member(at, progress.count == 0, members.declared[index].rule,
                                              members.declared[index].is_required)
                                 : at,
                      entry->second);
      }
    }
    nodes = std::move(next);
  }

  const Node closing = builder_.node();
  for (const auto& [progress, at] : nodes) {
    const int count = progress.count;
    if (count >= size.fewest && !needs_other)
      builder_.link(is_json && count > 0 ? gap(at, "") : at, closing);
    if (!members.others || count == size.most) continue;
    // One undeclared member is written, and then a counter bounds the rest.
    const Builder::Loop loop = builder_.loop(
        {std::max(size.fewest - count - 1, 0), is_bounded ? size.most - count - 1 : kUnbounded});
    const Node more = add_member(at, count == 0, *members.others, false);
    builder_.link(add_member(builder_.guarded(more, loop.step), false, *members.others, false),
                  more);
    const Node done = builder_.guarded(more, loop.leave);
    builder_.link(is_json ? gap(done, "") : done, closing);
  }
  const Node closed = builder_.guarded(closing, optional.leave);
  return form == Form::elements ? closed : builder_.literal(closed, is_json ? "}" : syntax_->end);
}

}  // namespace tandem::grammar
