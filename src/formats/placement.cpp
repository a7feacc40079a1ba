#include "formats/placement.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/packing.h"

namespace tandem {
namespace {

uint64_t output_bytes(const Placement& place) {
  return row_bytes(place.type, place.is_vector || place.column_stride > 0 ? 1 : place.columns);
}

// A packing's groups run along its rows.
void require_unpacked(const Placement& place) {
  if (!place.packing) return;
  fail(
      "the tensor '{}' is {}, which is not supported there. Use the original weights or a GGUF "
      "file.",
      printable(place.stored_name), place.packing->name);
}

}  // namespace

int64_t Placement::last_stored_output() const {
  return order ? std::ranges::max(*order) : stored_output(outputs() - 1);
}

uint64_t Placement::extent() const {
  if (packing) return packing->codes.bytes;
  const uint64_t spanned = (last_stored_output() + 1) * output_bytes(*this);
  return column_stride == 0 ? spanned : spanned + row_bytes(type, (columns - 1) * column_stride);
}

Placement Placement::part(int64_t first, int64_t count, int64_t in_runs_of) const {
  Placement piece = *this;
  (is_vector ? piece.columns : piece.rows) = count;
  piece.run = in_runs_of;
  piece.first_row += first;
  if (!packing) piece.offset += first * output_bytes(*this);
  return piece;
}

Placement Placement::picked(std::vector<int64_t> outputs) const {
  Placement view = *this;
  for (int64_t& output : outputs) output = stored_output(output);
  (is_vector ? view.columns : view.rows) = std::ssize(outputs);
  view.order = std::make_shared<const std::vector<int64_t>>(std::move(outputs));
  return view;
}

Placement Placement::transposed() const {
  require_unpacked(*this);
  Placement view = *this;
  std::swap(view.rows, view.columns);
  view.column_stride = view.rows;
  return view;
}

Placement Placement::heads_transposed(int heads) const {
  return {.stored_name = stored_name,
          .file = file,
          .rows = heads * columns,
          .columns = rows / heads,
          .turned = std::make_shared<const Placement>(*this)};
}

Placement Placement::interleaved(int head_dim) const {
  Placement view = *this;
  view.interleaved_head = head_dim;
  return view;
}

Placement Placement::reshaped(int64_t row_count) const {
  if (row_count != rows) require_unpacked(*this);
  Placement view = *this;
  view.rows = row_count;
  view.columns = rows * columns / row_count;
  return view;
}

Placement Placement::plus_one() const {
  Placement view = *this;
  view.values = Values::plus_one;
  return view;
}

Placement Placement::finite() const {
  Placement view = *this;
  view.values = Values::finite;
  return view;
}

Placement Placement::negative_exp() const {
  Placement view = *this;
  view.values = Values::negative_exp;
  return view;
}

}  // namespace tandem
