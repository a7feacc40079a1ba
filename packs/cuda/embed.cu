// TANDEM_OP_EMBED. A thread unpacks one piece of a row.

#include "pieces.h"

namespace tandem::cuda {
namespace {

constexpr int kEmbedThreads = 64;

struct Lookup {
  Layout table;
  Rows out;
  const Step* step;
  bool by_position;
};

template <class Piece>
TANDEM_KERNEL(kEmbedThreads)
look_up_rows(TANDEM_ARGUMENTS(Lookup) lookup) {
  const int index = index_in_grid();
  const int row = static_cast<int>(blockIdx.y);
  if (index * Piece::kColumns >= lookup.table.columns || row >= lookup.step->rows) return;
  const StepRow wanted = lookup.step->row[row];
  const int entry = lookup.by_position ? wanted.position : wanted.token;
  const Piece piece(lookup.table, lookup.table.data + entry * lookup.table.row_bytes, index);
  float* out = lookup.out.floats(row) + index * Piece::kColumns;
#pragma unroll
  for (int i = 0; i < Piece::kColumns; ++i) {
    out[i] = index * Piece::kColumns + i < lookup.out.width ? piece[i] * lookup.table.factor : 0;
  }
}

class Embed final : public Kernel {
 public:
  using Kernel::Kernel;

  void queue(const tandem_task& task) const override {
    const Lookup lookup{*layout_of(*op_.weights[0]), Rows(op_.outputs[0]),
                        Device::get().step().on_device(), (op_.flags & TANDEM_BY_POSITION) != 0};
    with_piece(lookup.table, [&]<class Piece>(const Piece& /*type*/) {
      const int pieces = lookup.table.columns / Piece::kColumns;
      launch(look_up_rows<Piece>, dim3(ceil_div(pieces, kEmbedThreads), task.step->rows),
             kEmbedThreads, lookup);
    });
  }
};

}  // namespace

KernelPtr prepare_embed(const tandem_op& op) { return std::make_unique<Embed>(op); }

}  // namespace tandem::cuda
