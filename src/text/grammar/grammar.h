#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "text/grammar/counter.h"

namespace tandem::grammar {

using Node = int32_t;

// A network of states over bytes, in which an edge may call a rule: a part of the network that is
// known by its first node. No rule matches the empty text, or calls itself before it has read a
// byte. From every node, an end can be reached.
//
// Each call of a rule has one count, which starts at 0. An edge with a guard tests and changes it.
struct Grammar {
  static constexpr Node kRoot = 0;

  static constexpr int32_t kNoGuard = -1;

  // Whether the bracket that was just read opens an array or object with no duplicates, and how
  // the strings in it are spelled.
  enum class Unique : uint8_t { no, json, gemma };

  // It counts a step to a state of the counter's loop, or leaves the loop and clears the count.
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
    int32_t rank = 0;  // Of a rule: above that of each rule that may start by calling it.
    bool ends = false;
    bool reasons = false;  // The text here is reasoning, which a budget may cut short.
    Unique opens = Unique::no;
  };

  std::vector<State> states;
  std::vector<Counter> counters;
  std::vector<Guard> guards;
  size_t edges = 0;
  bool has_unique = false;
  // Bytes that no edge tells apart are of one class.
  std::array<uint8_t, 256> class_of{};
  int classes = 0;

  // The count after the edge, or nothing if its guard bars the way.
  [[nodiscard]] std::optional<int32_t> pass(const Edge& edge, int32_t count) const;
  // Whether an end can be reached, for each node from `first` on. Earlier ones count as live.
  [[nodiscard]] std::vector<bool> find_live(Node first) const;
  // Drops what leads nowhere, and fills in the ranks and classes. False if no text is left.
  [[nodiscard]] bool finish();
};

}  // namespace tandem::grammar
