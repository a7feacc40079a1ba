#include "text/grammar/json/variety.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "text/grammar/json/json_types.h"
#include "text/jinja/json_input.h"

namespace tandem::grammar {
namespace {

using Edge = Grammar::Edge;
using Counts = std::map<Node, int64_t>;

// Counts the paths from the node to an end, up to `limit`. `counts` gets that count for each node
// visited.
int64_t count_texts(const Grammar& grammar, Node from, int limit, std::optional<Node> skipped,
                    Counts& counts, Budget& budget) {
  constexpr int kMostDepth = 1000;
  const auto count = [&](const auto& self, Node node, int depth) -> int64_t {
    // A node that is visited again while it is being counted lies on a loop.
    const auto [entry, is_new] = counts.try_emplace(node, limit);
    if (!is_new || depth == kMostDepth) return entry->second;
    int64_t sum = grammar.states[node].ends ? 1 : 0;
    for (const Edge& edge : grammar.states[node].edges) {
      budget.spend(2);
      if (edge.kind == Edge::call && edge.rule == skipped) continue;
      const int64_t ways =
          edge.kind == Edge::call ? self(self, edge.rule, depth + 1) : edge.high - edge.low + 1;
      sum = std::min<int64_t>(sum + ways * self(self, edge.to, depth + 1), limit);
    }
    return entry->second = sum;
  };
  return count(count, from, 0);
}

// A text that is not JSON, or that could nest too deeply to be parsed, stands for itself.
std::string value_written_as(const std::string& text) {
  if (text.size() >= jinja::kMaxValueDepth) return text;
  const std::optional<jinja::Value> value = jinja::JsonReader("An entry").read(text);
  return value ? canonical_json(*value) : text;
}

// After a fixed number of steps, this gives up and returns `limit`.
int count_by_listing(const Grammar& grammar, std::span<const Node> rules, int limit,
                     std::optional<Node> skipped, const Counts& counts, Budget& budget) {
  constexpr size_t kMostSteps = 500'000;
  const auto is_dead = [&](Node node) { return counts.contains(node) && counts.at(node) == 0; };
  struct Path {
    std::vector<Node> nodes;  // Where each caller continues, and last the path's current node.
    std::string text;
  };
  std::vector<Path> open;
  for (const Node rule : rules) open.push_back({{rule}, ""});
  std::set<std::string> values;
  for (const size_t start = budget.spent(); !open.empty();) {
    if (std::ssize(values) == limit || budget.spent() - start > kMostSteps) return limit;
    Path path = std::move(open.back());
    open.pop_back();
    const Grammar::State& state = grammar.states[path.nodes.back()];
    path.nodes.pop_back();
    const auto fork = [&]() -> Path& {
      budget.spend(4 + path.text.size() / 32);
      return open.emplace_back(path);
    };
    if (state.ends && path.nodes.empty()) {
      budget.spend(16 + path.text.size());
      values.insert(value_written_as(path.text));
    } else if (state.ends) {
      fork();
    }
    for (const Edge& edge : state.edges) {
      if (edge.kind == Edge::call && edge.rule == skipped) continue;
      if (is_dead(edge.to)) continue;
      for (int byte = edge.low; byte <= edge.high; ++byte) {
        Path& next = fork();
        next.nodes.push_back(edge.to);
        if (edge.kind == Edge::call) next.nodes.push_back(edge.rule);
        if (edge.kind == Edge::bytes) next.text += static_cast<char>(byte);
      }
    }
  }
  return static_cast<int>(values.size());
}

}  // namespace

int count_values(const Grammar& grammar, std::span<const Node> rules, int limit,
                 std::optional<Node> skipped, Budget& budget) {
  constexpr int kMostListedTexts = 4096;
  const int most = std::max(limit, kMostListedTexts);
  Counts counts;
  int64_t texts = 0;
  for (const Node rule : rules) texts += count_texts(grammar, rule, most, skipped, counts, budget);
  // A value may have several spellings, as 1 and 1.0, or come from several alternatives.
  if (texts > 0 && texts < kMostListedTexts) {
    texts =
        std::min<int64_t>(texts, count_by_listing(grammar, rules, limit, skipped, counts, budget));
  }
  return static_cast<int>(std::min<int64_t>(texts, limit));
}

}  // namespace tandem::grammar
