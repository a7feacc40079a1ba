#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "text/grammar/counter.h"

namespace tandem::grammar {

using Node = int32_t;

// A network of states over bytes, in which an edge may call a rule. A rule is a part of the
// network, identified by its first node. No rule matches the empty text, or calls itself before it
// has read a byte. An end can be reached from every node.
//
// Each call of a rule has one count, which starts at 0. An edge with a guard tests and changes it.
struct Grammar {
  static constexpr Node kRoot = 0;

  static constexpr int32_t kNoGuard = -1;

  // Whether the bracket that was just read opens an array or object with no duplicates, and how
  // the strings in it are spelled.
  enum class Unique : uint8_t { no, json, gemma };

  // A guard either counts a step into a state of the counter's loop, or leaves the loop and clears
  // the count.
  struct Guard {
    static constexpr int32_t kLeaves = -1;

    int32_t counter;
    int32_t state;
  };
  struct Edge {
    enum Kind : uint8_t { bytes, empty, call };

    Kind kind;
    uint8_t low;
    uint8_t high;
    Node rule;
    Node to;
    int32_t guard = kNoGuard;
  };
  struct State {
    std::vector<Edge> edges;
    int32_t rank = 0;  // A rule ranks above every rule that may start by calling it.
    bool ends = false;
    bool reasons = false;  // The text here is reasoning, which a budget may cut short.
    Unique opens = Unique::no;
  };

  std::vector<State> states;
  std::vector<Counter> counters;
  std::vector<Guard> guards;
  size_t edges = 0;
  bool has_unique = false;
  // Bytes that no edge tells apart belong to the same class.
  std::array<uint8_t, 256> class_of{};
  int classes = 0;

  // Returns the count after the edge, or nothing if the edge's guard forbids it.
  [[nodiscard]] std::optional<int32_t> pass(const Edge& edge, int32_t count) const;
  // For each node from `first` on, returns whether it is live: whether an end can be reached from
  // it. Earlier nodes count as live.
  [[nodiscard]] std::vector<bool> find_live(Node first) const;
  // Drops dead nodes, and fills in the ranks and classes. Returns false if no text can match.
  [[nodiscard]] bool finish();
};

}  // namespace tandem::grammar
