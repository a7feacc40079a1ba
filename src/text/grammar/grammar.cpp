#include "text/grammar/grammar.h"

#include <map>
#include <set>
#include <stdexcept>

namespace tandem::grammar {
namespace {

using Edge = Grammar::Edge;

std::vector<bool> find_live(const std::vector<Grammar::State>& states) {
  struct Use {
    Node from;
    Node other;  // Which has to be live too.
  };
  std::vector<std::vector<Use>> uses(states.size());
  std::vector<Node> found;
  for (Node node = 0; node < std::ssize(states); ++node) {
    if (states[node].ends) found.push_back(node);
    for (const Edge& edge : states[node].edges) {
      uses[edge.to].push_back({node, edge.kind == Edge::call ? edge.rule : edge.to});
      if (edge.kind == Edge::call) uses[edge.rule].push_back({node, edge.to});
    }
  }
  std::vector<bool> live(states.size());
  while (!found.empty()) {
    const Node node = found.back();
    found.pop_back();
    if (live[node]) continue;
    live[node] = true;
    for (const Use& use : uses[node]) {
      if (live[use.other]) found.push_back(use.from);
    }
  }
  return live;
}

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

bool Grammar::finish() {
  const std::vector<bool> live = find_live(states);
  std::array<bool, 257> starts_class{};
  // The matcher may have to tell a text's first space.
  starts_class[' '] = starts_class[' ' + 1] = true;
  for (State& state : states) {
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
