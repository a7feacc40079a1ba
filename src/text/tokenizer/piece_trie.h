#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "base/utf8.h"

namespace tandem {

// Finds the tokens that a text begins with. Its edges are characters, all in one flat hash table.
class PieceTrie {
 public:
  // If a piece is added twice, the later id wins. A piece that is not valid UTF-8 is never found.
  void add(std::string_view piece, TokenId id);

  // Calls visit(id, end) for each piece that is text[begin, end), the shortest first.
  template <class Visit>
  void for_each_match(std::string_view text, size_t begin, const Visit& visit) const {
    uint32_t node = 0;
    for (size_t at = begin; at < text.size();) {
      const Edge& edge = edges_[slot_of(node, utf8::decode(text, at))];
      if (edge.child == 0) return;
      node = edge.child;
      at = utf8::next(text, at);
      if (edge.token >= 0) visit(edge.token, at);
    }
  }

 private:
  struct Edge {
    uint32_t parent = 0;
    char32_t character = 0;
    uint32_t child = 0;  // The root is nobody's child, so 0 marks a free slot.
    TokenId token = -1;
  };

  [[nodiscard]] size_t slot_of(uint32_t parent, char32_t character) const {
    const size_t mask = edges_.size() - 1;
    size_t slot = ((uint64_t{parent} << 21 | character) * 0x9E3779B97F4A7C15 >> 32) & mask;
    while (edges_[slot].child != 0 &&
           (edges_[slot].parent != parent || edges_[slot].character != character)) {
      slot = (slot + 1) & mask;
    }
    return slot;
  }
  void grow();

  std::vector<Edge> edges_ = std::vector<Edge>(256);  // Open addressing, at most half full.
  uint32_t edge_count_ = 0;
};

}  // namespace tandem
