#include "runtime/split/gather.h"

#include <algorithm>

namespace tandem {
namespace {

using Piece = std::span<std::byte>;

void for_each_piece(const Gather& gather, const tandem_op& op, const tandem_step& step, int rank,
                    const auto& visit) {
  const tandem_tensor& tensor = *op.outputs[gather.output];
  const IndexRange own = gather.ranges[rank];
  if (own.empty()) return;
  auto* const data = static_cast<std::byte*>(tensor.data);
  const auto type = static_cast<tandem_type>(tensor.type);
  const int64_t width = padded_width(tensor.shape[1]);
  const auto bytes = [&](int64_t columns, int64_t rows) -> size_t {
    return type == TANDEM_F32 ? columns * rows * sizeof(float)
                              : ValueInfo{columns, false, type}.bytes(rows);
  };
  const int rows = (op.flags & TANDEM_OUTPUT_ROWS) != 0 ? step.output_rows : step.rows;
  if (op.kind == TANDEM_OP_EMBED) {
    const int32_t* indices = (op.flags & TANDEM_BY_POSITION) != 0 ? step.positions : step.tokens;
    for (int row = 0; row < rows; ++row) {
      if (own.covers({indices[row], indices[row] + 1}))
        visit(Piece(data + bytes(width, row), bytes(width, 1)));
    }
    return;
  }
  // A chunk of 8-bit rows has its columns in one piece.
  const int together = type == TANDEM_F32 ? 1 : TANDEM_Q8_CHUNK_ROWS;
  for (int row = 0; row < rows; row += together) {
    const int count = std::min(together, rows - row);
    for (int64_t first = own.begin; first < width; first += width / gather.repeats)
      visit(Piece(data + bytes(width, row) + bytes(first, count), bytes(own.size(), count)));
  }
}

}  // namespace

void Gatherer::gather(Ranks& ranks, const Node& node, const tandem_op& op,
                      const tandem_step& step) {
  const auto each_piece = [&](int rank, const auto& visit) {
    for (const Gather& gather : node.gathers) for_each_piece(gather, op, step, rank, visit);
  };
  const bool to_all = std::ranges::any_of(node.gathers, &Gather::to_all);
  const bool receives = to_all || ranks.leads();
  parts_.resize(ranks.size());
  const auto room_for = [&](int rank) {
    size_t size = 0;
    each_piece(rank, [&](Piece piece) { size += piece.size(); });
    if (parts_[rank].size() < size) parts_[rank].resize(size);
    return Piece(parts_[rank]).first(size);
  };

  const Piece own = room_for(ranks.rank());
  auto next = own.begin();
  each_piece(ranks.rank(), [&](Piece piece) { next = std::ranges::copy(piece, next).out; });
  transfers_.clear();
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (rank == ranks.rank()) continue;
    if (receives) transfers_.push_back(Ranks::Transfer::from(rank, room_for(rank)));
    if (to_all || rank == 0) transfers_.push_back(Ranks::Transfer::to(rank, own));
  }
  ranks.transfer(Ranks::Channel::steps, transfers_, Ranks::Wait::prompt);
  for (int rank = 0; rank < ranks.size() && receives; ++rank) {
    if (rank == ranks.rank()) continue;
    const std::byte* from = parts_[rank].data();
    each_piece(rank, [&](Piece piece) {
      std::copy_n(from, piece.size(), piece.data());
      from += piece.size();
    });
  }
}

}  // namespace tandem
