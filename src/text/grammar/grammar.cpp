#include "text/grammar/grammar.h"

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>

namespace tandem::grammar {
namespace {

using Edge = Grammar::Edge;

std::set<Node> first_calls(const std::vector<Grammar::State>& states, Node rule) {
  std::set<Node> calls;
  std::set<Node> seen;
  for (std::vector<Node> open{rule}; !open.empty();) {
    const Node node = open.back();
    open.pop_back();
    if (!seen.insert(node).second) continue;
    if (states[node].ends) throw std::logic_error("a rule matches the empty text");
    for (const Edge& edge : states[node].edges) {
      if (edge.kind == Edge::call) calls.insert(edge.rule);
      if (edge.kind == Edge::empty) open.push_back(edge.to);
    }
  }
  return calls;
}

void rank_rules(std::vector<Grammar::State>& states) {
  std::map<Node, std::set<Node>> calls;
  std::map<Node, int> callers;
  for (const Grammar::State& state : states) {
    for (const Edge& edge : state.edges) {
      if (edge.kind != Edge::call || calls.contains(edge.rule)) continue;
      for (const Node called : calls[edge.rule] = first_calls(states, edge.rule)) ++callers[called];
    }
  }
  std::vector<Node> order;
  for (const auto& [rule, called] : calls) {
    if (callers[rule] == 0) order.push_back(rule);
  }
  for (int rank = 0; rank < std::ssize(order); ++rank) {
    states[order[rank]].rank = rank;
    for (const Node called : calls[order[rank]]) {
      if (--callers[called] == 0) order.push_back(called);
    }
  }
  if (order.size() < calls.size()) throw std::logic_error("a rule starts by calling itself");
}

}  // namespace

std::optional<int32_t> Grammar::pass(const Edge& edge, int32_t count) const {
  if (edge.guard == kNoGuard) return count;
  const auto [number, state] = guards[edge.guard];
  const Counter& counter = counters[number];
  const auto [fewest, most] = counter.range();
  if (state == Guard::kLeaves) return count >= fewest ? std::optional(0) : std::nullopt;
  if (!counter.can_end(state, count + 1)) return std::nullopt;
  // Past the last bound all counts are equivalent, so the recognizer can reuse its states.
  return most == kUnbounded ? std::min(count + 1, fewest) : count + 1;
}

std::vector<bool> Grammar::find_live(Node first) const {
  struct Use {
    Node from;
    Node other;  // This node has to be live too.
  };
  std::vector<std::vector<Use>> uses(states.size() - first);
  std::vector<Node> found;
  for (Node node = first; node < std::ssize(states); ++node) {
    if (states[node].ends) found.push_back(node);
    for (const Edge& edge : states[node].edges) {
      const bool calls = edge.kind == Edge::call && edge.rule >= first;
      uses[edge.to - first].push_back({node, calls ? edge.rule : edge.to});
      if (calls) uses[edge.rule - first].push_back({node, edge.to});
    }
  }
  std::vector<bool> live(uses.size());
  while (!found.empty()) {
    const Node node = found.back();
    found.pop_back();
    if (live[node - first]) continue;
    live[node - first] = true;
    for (const Use& use : uses[node - first]) {
      if (live[use.other - first]) found.push_back(use.from);
    }
  }
  return live;
}

bool Grammar::finish() {
  const std::vector<bool> live = find_live(kRoot);
  std::array<bool, 257> starts_class{};
  // A space gets its own class, because the matcher may have to skip a text's first space.
  starts_class[' '] = starts_class[' ' + 1] = true;
  for (State& state : states) {
    has_unique = has_unique || state.opens != Unique::no;
    std::erase_if(state.edges, [&](const Edge& edge) {
      return !live[edge.to] || (edge.kind == Edge::call && !live[edge.rule]);
    });
    for (const Edge& edge : state.edges) {
      if (edge.kind == Edge::bytes) starts_class[edge.low] = starts_class[edge.high + 1] = true;
    }
  }
  for (size_t byte = 1; byte < class_of.size(); ++byte) {
    class_of[byte] = class_of[byte - 1] + (starts_class[byte] ? 1 : 0);
  }
  classes = class_of.back() + 1;
  rank_rules(states);
  return live[kRoot];
}

}  // namespace tandem::grammar
