#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace tandem::grammar {

using Node = int32_t;

// A network of states over bytes, in which an edge may call a rule: a part of the network that is
// known by its first node. No rule matches the empty text, or calls itself before it has read a
// byte. From every node, an end can be reached.
struct Grammar {
  static constexpr Node kRoot = 0;

  struct Edge {
    enum Kind : uint8_t { bytes, empty, call };

    Kind kind;
    uint8_t low;
    uint8_t high;
    Node rule;
    Node to;
  };
  struct State {
    std::vector<Edge> edges;
    int32_t rank = 0;  // Of a rule: above that of each rule that may start by calling it.
    bool ends = false;
    bool reasons = false;  // The text here is reasoning, which a budget may cut short.
  };

  std::vector<State> states;
  size_t edges = 0;
  // Bytes that no edge tells apart are of one class.
  std::array<uint8_t, 256> class_of{};
  int classes = 0;

  // Drops what leads nowhere, and fills in the ranks and classes. False if no text is left.
  [[nodiscard]] bool finish();
};

}  // namespace tandem::grammar
