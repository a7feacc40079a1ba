#include "text/grammar/builder.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"
#include "text/grammar/pattern.h"
#include "text/jinja/print.h"

namespace tandem::grammar {
namespace {

using Edge = Grammar::Edge;

constexpr size_t kMostEdges = 5 * kMostStates;
constexpr char32_t kLastAscii = 0x7F;

const CharSet& needs_escape() {
  static const CharSet set = CharSet(0, 0x1F) | CharSet::of(U"\"\\");
  return set;
}

}  // namespace

std::string json_string(std::string_view text) {
  return std::string(jinja::to_json(jinja::Value::text(text), {}).view());
}

Node Builder::node() {
  if (grammar_.states.size() == kMostStates) throw TooLarge();
  budget.spend(8);
  grammar_.states.emplace_back();
  return static_cast<Node>(grammar_.states.size() - 1);
}

void Builder::add(Node from, Edge edge) {
  if (++grammar_.edges > kMostEdges) throw TooLarge();
  budget.spend(2);
  grammar_.states[from].edges.push_back(edge);
}

void Builder::add_bytes(Node from, char32_t low, char32_t high, Node to, int32_t guard) {
  add(from, {Edge::bytes, static_cast<uint8_t>(low), static_cast<uint8_t>(high), 0, to, guard});
}

Builder::Loop Builder::add_counter(Counter counter, size_t states) {
  const auto number = static_cast<int32_t>(grammar_.counters.size());
  const auto leave = static_cast<int32_t>(grammar_.guards.size());
  grammar_.counters.push_back(std::move(counter));
  grammar_.guards.push_back({number, Grammar::Guard::kLeaves});
  for (int32_t state = 0; std::cmp_less(state, states); ++state)
    grammar_.guards.push_back({number, state});
  return {leave + 1, leave};
}

Node Builder::guarded(Node from, int32_t guard) {
  if (guard == Grammar::kNoGuard) return from;
  const Node to = node();
  link(from, to, guard);
  return to;
}

Node Builder::literal(Node from, std::string_view bytes) {
  if (bytes.empty()) return or_nothing(from, node());
  for (const unsigned char byte : bytes) {
    const Node to = node();
    add_bytes(std::exchange(from, to), byte, byte, to);
  }
  return from;
}

// The choices share their common prefixes, so that the matcher follows one path and not many.
Node Builder::literals(Node from, std::span<const std::string> choices) {
  const Node root = literal(from, "");
  const Node to = node();
  for (const std::string& choice : choices) {
    Node at = root;
    for (const char byte : choice) {
      const std::vector<Edge>& edges = grammar_.states[at].edges;
      const auto known = std::ranges::find_if(edges, [&](const Edge& edge) {
        return edge.kind == Edge::bytes && edge.low == static_cast<uint8_t>(byte);
      });
      at = known != edges.end() ? known->to : literal(at, {&byte, 1});
    }
    link(at, to);
  }
  return to;
}

Node Builder::call(Node from, Node rule) {
  const Node to = node();
  add(from, {Edge::call, 0, 0, rule, to});
  return to;
}

Node Builder::text(Node from, const Automaton& automaton, Spelling spelling, Range length) {
  Loop loop;
  if (length != Range()) {
    Counter counter(length, automaton, budget);
    if (!counter.can_end(0, 0)) return node();
    loop = add_counter(std::move(counter), automaton.states.size());
  }
  std::vector<const Spelled*> sets;
  sets.reserve(automaton.sets.size());
  for (const CharSet& set : automaton.sets) sets.push_back(&spell(set, spelling));
  const Node first = literal(from, "");
  for (size_t count = 1; count < automaton.states.size(); ++count) node();
  const Node to = node();
  for (Node at = first; at < to; ++at) {
    const Automaton::State& state = automaton.states[at - first];
    if (state.accepts) link(at, to, loop.leave);
    for (const auto& [set, next] : state.edges) {
      const int32_t guard = loop.step == Grammar::kNoGuard ? loop.step : loop.step + next;
      for (const auto& [low, high] : sets[set]->single.ranges()) {
        add_bytes(at, low, high, first + next, guard);
      }
      if (const auto& rule = sets[set]->rule)
        add(at, {Edge::call, 0, 0, *rule, first + next, guard});
    }
  }
  return to;
}

Node Builder::pattern(Node from, std::string_view pattern) {
  return text(from, read_pattern(pattern, Match::whole_text, terms));
}

Node Builder::reasoning(Node from, Term term) {
  const Automaton automaton = terms.automaton(term);
  const Node to = text(from, automaton);
  Node at = to - static_cast<Node>(automaton.states.size());
  for (const auto& state : automaton.states) grammar_.states[at++].reasons = !state.accepts;
  return to;
}

const Builder::Spelled& Builder::spell(const CharSet& set, Spelling spelling) {
  if (const auto known = spelled_.find({set, spelling}); known != spelled_.end())
    return known->second;
  Spelled spelled;
  spelled.single = set & CharSet(0, kLastAscii);
  if (spelling == Spelling::json) spelled.single = spelled.single & ~needs_escape();
  if (spelled.single == set) return spelled_[{set, spelling}] = spelled;

  const Node rule = spelled.rule.emplace(node());
  const Node to = node();
  end(to);
  const CharSet wide = set & CharSet(kLastAscii + 1, CharSet::kLast);
  for (const auto& [first, last] : wide.ranges()) add_utf8(rule, first, last, to);
  if (spelling == Spelling::json) add_escapes(rule, set, to);
  return spelled_[{set, spelling}] = spelled;
}

// Splits the range of characters until, in each part, every UTF-8 byte covers a contiguous range.
void Builder::add_utf8(Node from, char32_t first, char32_t last, Node to) {
  const auto split = [&](char32_t end) {
    add_utf8(from, first, end, to);
    add_utf8(from, end + 1, last, to);
  };
  for (const char32_t longest : {0x7FF, 0xFFFF}) {
    if (first <= longest && longest < last) {
      split(longest);
      return;
    }
  }
  for (const char32_t tail : {0x3F, 0xFFF, 0x3FFFF}) {
    if ((first & ~tail) == (last & ~tail)) break;
    if ((first & tail) != 0) {
      split(first | tail);
      return;
    }
    if ((last & tail) != tail) {
      split((last & ~tail) - 1);
      return;
    }
  }
  const std::string low = utf8::encode(first);
  const std::string high = utf8::encode(last);
  for (size_t at = 0; at < low.size(); ++at) {
    const Node next = at + 1 == low.size() ? to : node();
    add_bytes(std::exchange(from, next), static_cast<uint8_t>(low[at]),
              static_cast<uint8_t>(high[at]), next);
  }
}

// Where any character is allowed, so is any escape. Elsewhere a character has only its usual
// escape.
void Builder::add_escapes(Node from, const CharSet& set, Node to) {
  if (set == CharSet::all()) {
    link(pattern(from, R"(\\(["\\/bfnrt]|u(?![dD][89a-fA-F])[\da-fA-F]{4})"
                       R"(|u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2}))"),
         to);
    return;
  }
  std::vector<std::string> escapes;
  const CharSet escaped = set & needs_escape();
  for (const auto& [first, last] : escaped.ranges()) {
    for (char32_t character = first; character <= last; ++character) {
      const std::string text = json_string(utf8::encode(character));
      escapes.push_back(text.substr(1, text.size() - 2));
    }
  }
  link(literals(from, escapes), to);
}

Builder::Checkpoint Builder::checkpoint() const {
  return {static_cast<Node>(grammar_.states.size()), grammar_.counters.size(),
          grammar_.guards.size(), grammar_.edges, budget.spent()};
}

void Builder::roll_back(const Checkpoint& checkpoint) {
  grammar_.states.resize(checkpoint.nodes);
  while (grammar_.counters.size() > checkpoint.counters) grammar_.counters.pop_back();
  grammar_.guards.resize(checkpoint.guards);
  grammar_.edges = checkpoint.edges;
  std::erase_if(spelled_, [&](const auto& entry) { return entry.second.rule >= checkpoint.nodes; });
  budget.refund(checkpoint.spent);
}

bool Builder::is_nearly_full() const {
  return grammar_.states.size() > kMostStates / 10 * 9 || grammar_.edges > kMostEdges / 10 * 9 ||
         budget.is_nearly_spent();
}

Grammar Builder::finish() && {
  if (!grammar_.finish()) fail<RequestError>("no text can meet it. Look for a contradiction.");
  return std::move(grammar_);
}

}  // namespace tandem::grammar
