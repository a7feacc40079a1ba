#include "text/tokenizer/piece_trie.h"

#include <utility>

#include "base/error.h"

namespace tandem {
namespace {

// This bounds the work at each position, which keeps encoding linear.
constexpr size_t kMaxPieceBytes = 1024;
constexpr uint32_t kMaxPieceEdges = 1 << 24;

}  // namespace

void PieceTrie::add(std::string_view piece, TokenId id) {
  if (piece.size() > kMaxPieceBytes) fail("token {} has more than {} bytes", id, kMaxPieceBytes);
  if (utf8::find_invalid(piece) != std::string_view::npos) return;
  uint32_t node = 0;
  for (size_t at = 0; at < piece.size();) {
    if (edge_count_ == edges_.size() / 2) grow();
    const char32_t character = utf8::decode(piece, at);
    Edge& edge = edges_[slot_of(node, character)];
    if (edge.child == 0) edge = {node, character, ++edge_count_};
    node = edge.child;
    at = utf8::next(piece, at);
    if (at == piece.size()) edge.token = id;
  }
}

void PieceTrie::grow() {
  if (edge_count_ >= kMaxPieceEdges) {
    fail("its tokens have more than {} different beginnings", kMaxPieceEdges);
  }
  const auto old = std::exchange(edges_, std::vector<Edge>(2 * edges_.size()));
  for (const Edge& edge : old) {
    if (edge.child != 0) edges_[slot_of(edge.parent, edge.character)] = edge;
  }
}

}  // namespace tandem
