#include "text/grammar/automaton.h"

#include <algorithm>

#include "base/utf8.h"

namespace tandem::grammar {

bool Automaton::accepts(std::string_view text) const {
  int state = 0;
  for (size_t at = 0; at < text.size(); at = utf8::next(text, at)) {
    const std::vector<Edge>& edges = states[state].edges;
    const auto edge = std::ranges::find_if(
        edges, [&](const Edge& each) { return sets[each.set].contains(utf8::decode(text, at)); });
    if (edge == edges.end()) return false;
    state = edge->to;
  }
  return states[state].accepts;
}

}  // namespace tandem::grammar
