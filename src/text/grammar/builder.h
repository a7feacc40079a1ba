#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "text/grammar/grammar.h"
#include "text/grammar/terms.h"

namespace tandem::grammar {

// How characters become bytes: as UTF-8, or as within a JSON string.
enum class Spelling : uint8_t { plain, json };

// Quotes the text as a JSON string, with only the escapes that it needs.
std::string json_string(std::string_view text);

// Builds a grammar from its root onwards. Each building method adds edges that start at `from`, and
// returns the new node where they end. No edge leads back to `from`, so several calls with the same
// `from` are alternatives.
class Builder {
 public:
  explicit Builder(Budget& work) : budget(work), terms(work) { node(); }

  Budget& budget;
  Terms terms;

  Node node();
  void link(Node from, Node to, int32_t guard = Grammar::kNoGuard) {
    add(from, {Grammar::Edge::empty, 0, 0, 0, to, guard});
  }
  void end(Node node) { grammar_.states[node].ends = true; }

  Node literal(Node from, std::string_view bytes);
  Node literals(Node from, std::span<const std::string> choices);
  Node call(Node from, Node rule);
  Node text(Node from, const Automaton& automaton, Spelling spelling = Spelling::plain,
            Range length = {});
  Node text(Node from, Term term, Spelling spelling = Spelling::plain) {
    return text(from, terms.automaton(term), spelling);
  }
  Node pattern(Node from, std::string_view pattern);
  // Works like text(), and marks the nodes before its end as reasoning.
  Node reasoning(Node from, Term term);
  // Makes the path from `from` to `to` optional.
  Node or_nothing(Node from, Node to) {
    link(from, to);
    return to;
  }

  // The guards that keep a loop's number of iterations within a range.
  struct Loop {
    int32_t step = Grammar::kNoGuard;
    int32_t leave = Grammar::kNoGuard;
  };
  Loop loop(Range range) { return range == Range() ? Loop() : add_counter(Counter(range), 1); }
  Node guarded(Node from, int32_t guard);
  // Marks the node after the opening bracket of an array or object that must have no duplicates.
  void forbid_duplicates(Node node, Grammar::Unique kind) { grammar_.states[node].opens = kind; }

  [[nodiscard]] const Grammar& grammar() const { return grammar_; }

  struct Checkpoint {
    Node nodes;
    size_t counters;
    size_t guards;
    size_t edges;
    size_t spent;
  };
  [[nodiscard]] Checkpoint checkpoint() const;
  // Discards everything built since the checkpoint. No older node may have gained an edge.
  void roll_back(const Checkpoint& checkpoint);
  [[nodiscard]] bool is_nearly_full() const;

  // Throws a RequestError if no text can match.
  Grammar finish() &&;

 private:
  // A character set as bytes: the characters that are one byte, and a rule for the others.
  struct Spelled {
    CharSet single;
    std::optional<Node> rule;
  };

  void add(Node from, Grammar::Edge edge);
  void add_bytes(Node from, char32_t low, char32_t high, Node to,
                 int32_t guard = Grammar::kNoGuard);
  // The edge into the loop's state n has the guard `step + n`.
  Loop add_counter(Counter counter, size_t states);
  const Spelled& spell(const CharSet& set, Spelling spelling);
  void add_utf8(Node from, char32_t first, char32_t last, Node to);
  void add_escapes(Node from, const CharSet& set, Node to);

  Grammar grammar_;
  std::map<std::pair<CharSet, Spelling>, Spelled> spelled_;
};

}  // namespace tandem::grammar
