#include "text/grammar/recognizer.h"

#include <algorithm>
#include <map>
#include <set>

namespace tandem::grammar {

using Edge = Grammar::Edge;

Recognizer::Recognizer(const Grammar& grammar) : grammar_(&grammar) { number({}); }

Recognizer::State Recognizer::start(Node node, bool skips_space) {
  std::vector<Item> items = closure({{node, kNoCaller}});
  if (skips_space) items.insert(items.begin(), {kSkipsSpace, kNoCaller});
  return number(items);
}

Recognizer::State Recognizer::after(State state, std::string_view bytes) {
  for (size_t at = 0; at < bytes.size() && state != kDead; ++at) {
    state = after(state, static_cast<uint8_t>(bytes[at]));
  }
  return state;
}

Recognizer::State Recognizer::work_out(State state, uint8_t byte) {
  const std::vector<Item>& items = states_[state];
  std::vector<Item> moved;
  for (const auto& [node, callers, count] : items) {
    if (node == kSkipsSpace && byte == ' ') return number({items.begin() + 1, items.end()});
    if (node < 0) continue;
    for (const Edge& edge : grammar_->states[node].edges) {
      if (edge.kind != Edge::bytes || byte < edge.low || edge.high < byte) continue;
      if (const auto next = grammar_->pass(edge, count)) moved.push_back({edge.to, callers, *next});
    }
  }
  return moved.empty() ? kDead : number(closure(std::move(moved)));
}

std::vector<Recognizer::Item> Recognizer::closure(std::vector<Item> open) {
  std::set<Item> seen;
  std::set<Item> kept;
  // Calls are ordered by rank, so that a rule starts only once all its callers are known.
  std::map<std::pair<int32_t, Node>, std::set<Item>> calls;
  while (!open.empty() || !calls.empty()) {
    if (open.empty()) {
      const auto call = calls.extract(calls.begin());
      open.push_back(
          {call.key().second, callers_.add({call.mapped().begin(), call.mapped().end()})});
    }
    const Item item = open.back();
    open.pop_back();
    if (!seen.insert(item).second) continue;
    const Grammar::State& state = grammar_->states[item.node];
    if (state.reasons) kept.insert({kReasons, kNoCaller});
    if (state.opens != Grammar::Unique::no) {
      kept.insert({kOpensUnique, kNoCaller, static_cast<int32_t>(state.opens)});
    }
    if (state.ends && item.callers == kNoCaller) {
      kept.insert({kAccepts, kNoCaller});
    } else if (state.ends) {
      open.insert(open.end(), callers_[item.callers].begin(), callers_[item.callers].end());
    }
    for (const Edge& edge : state.edges) {
      const std::optional<int32_t> count = grammar_->pass(edge, item.count);
      if (!count) continue;
      if (edge.kind == Edge::bytes) {
        kept.insert(item);
      } else if (edge.kind == Edge::empty) {
        open.push_back({edge.to, item.callers, *count});
      } else {
        calls[{grammar_->states[edge.rule].rank, edge.rule}].insert(
            {edge.to, item.callers, *count});
      }
    }
  }
  return {kept.begin(), kept.end()};
}

Recognizer::State Recognizer::number(const std::vector<Item>& items) {
  const State state = states_.add(items);
  if (state < std::ssize(traits_)) return state;
  Traits& traits = traits_.emplace_back();
  for (const Item& item : items) {
    traits.accepts = traits.accepts || item.node == kAccepts;
    traits.reasons = traits.reasons || item.node == kReasons;
    if (item.node == kOpensUnique) traits.opens = static_cast<Grammar::Unique>(item.count);
    if (item.node < 0) continue;
    for (const Edge& edge : grammar_->states[item.node].edges) {
      if (edge.kind != Edge::bytes || !grammar_->pass(edge, item.count)) continue;
      const bool same = traits.ways == 0 || (traits.ways == 1 && traits.only_byte == edge.low);
      traits.ways = same && edge.low == edge.high ? 1 : 2;
      traits.only_byte = edge.low;
    }
  }
  next_.resize(next_.size() + grammar_->classes, kUnknown);
  return state;
}

size_t Recognizer::bytes() const {
  constexpr size_t kPerList = 100;
  return next_.size() * sizeof(State) + (states_.elements() + callers_.elements()) * sizeof(Item) +
         (states_.size() + callers_.size()) * kPerList;
}

Recognizer::State Recognizer::keep_only(State state) {
  // A list of callers refers only to earlier ones.
  std::vector<bool> needed(callers_.size());
  const auto mark = [&](const std::vector<Item>& items) {
    for (const Item& item : items) {
      if (item.callers != kNoCaller) needed[item.callers] = true;
    }
  };
  mark(states_[state]);
  for (int32_t list = callers_.size(); list-- > 0;) {
    if (needed[list]) mark(callers_[list]);
  }
  Recognizer fresh(*grammar_);
  std::vector<int32_t> numbers(callers_.size());
  const auto renumbered = [&](std::vector<Item> items) {
    for (Item& item : items) {
      if (item.callers != kNoCaller) item.callers = numbers[item.callers];
    }
    return items;
  };
  for (int32_t list = 0; list < callers_.size(); ++list) {
    if (needed[list]) numbers[list] = fresh.callers_.add(renumbered(callers_[list]));
  }
  state = fresh.number(renumbered(states_[state]));
  *this = std::move(fresh);
  return state;
}

}  // namespace tandem::grammar
