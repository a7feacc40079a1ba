#include "runtime/exec/batch.h"

#include <algorithm>
#include <stdexcept>

#include "runtime/graph/state_layout.h"

namespace tandem {

void Batch::clear() {
  tokens_.clear();
  positions_.clear();
  row_pages_.clear();
  outputs_.clear();
  first_rows_.resize(1);
  page_tables_.clear();
  group_tables_.clear();
  working_pages_.clear();
  sure_ends_.clear();
  token_types_.clear();
  coordinates_.clear();
  segments_.clear();
  given_rows_.clear();
  parents_.clear();
  adapters_.clear();
  has_adapters_ = false;
}

void Batch::add_row(TokenId token, int position) {
  tokens_.push_back(token);
  positions_.push_back(position);
  coordinates_.insert(coordinates_.end(), 3, position);
  segments_.insert(segments_.end(), {position, position + 1});
  given_rows_.push_back(nullptr);
  adapters_.push_back(nullptr);
  parents_.push_back(-1);
}

void Batch::adapt(const tandem_low_rank* adapter) {
  std::fill(adapters_.begin() + first_rows_[first_rows_.size() - 2], adapters_.end(), adapter);
  has_adapters_ = true;
}

void Batch::place(int row, const RowPlace& place) {
  std::ranges::copy(place.coordinates, &coordinates_[3 * row]);
  std::ranges::copy(place.segment, &segments_[2 * row]);
  given_rows_[row] = place.given.empty() ? nullptr : place.given.data();
  if (!place.given.empty()) given_width_ = place.given.size();
}

RowPlace Batch::place_of(int row) const {
  const int32_t* axes = &coordinates_[3 * row];
  return {{axes[0], axes[1], axes[2]},
          {segments_[2 * row], segments_[2 * row + 1]},
          {given_rows_[row], given_rows_[row] == nullptr ? 0 : given_width_}};
}

void Batch::add(std::span<const TokenId> tokens, int first_position,
                std::span<const int32_t> page_table, int outputs, const CacheGroupPages& groups) {
  const auto count = static_cast<int>(tokens.size());
  if (count == 0 || outputs > count || pages_for(first_position + count) > std::ssize(page_table)) {
    throw std::logic_error("a batch was given no tokens, or tokens without pages");
  }
  for (int i = 0; i < count; ++i) {
    if (i >= count - outputs) outputs_.push_back(rows());
    add_row(tokens[i], first_position + i);
    row_pages_.push_back(page_table[(first_position + i) / kPagePositions]);
  }
  first_rows_.push_back(rows());
  page_tables_.push_back(page_table.data());
  groups_ = groups.groups;
  group_tables_.push_back(groups.table);
  working_pages_.push_back(groups.working);
  sure_ends_.push_back(groups.sure_end);
}

void Batch::add_branch(TokenId token, int parent, std::span<const int32_t> page_table) {
  add({&token, 1}, positions_[parent] + 1, page_table, 1);
  parents_.back() = parent;
}

void Batch::add_whole(std::span<const TokenId> tokens, int typed_from, int first_output,
                      int outputs) {
  if (tokens.empty()) throw std::logic_error("a batch was given no tokens");
  for (int i = 0; i < outputs; ++i) outputs_.push_back(rows() + first_output + i);
  for (int i = 0; i < std::ssize(tokens); ++i) {
    add_row(tokens[i], i);
    token_types_.push_back(i < typed_from ? 0 : 1);
  }
  first_rows_.push_back(rows());
}

tandem_step Batch::step(int threads) const {
  auto step = abi_struct<tandem_step>();
  step.threads = threads;
  step.rows = rows();
  step.output_rows = output_rows();
  step.sequences = static_cast<int32_t>(first_rows_.size() - 1);
  step.tokens = tokens_.data();
  step.positions = positions_.data();
  step.row_pages = row_pages_.data();
  step.outputs = outputs_.data();
  step.first_rows = first_rows_.data();
  step.page_tables = page_tables_.data();
  step.pages = pages_.data();
  step.page_count = page_bytes_ > 0 ? static_cast<int32_t>(std::ssize(pages_) / page_bytes_) : 0;
  step.page_bytes = page_bytes_;
  step.lanes = groups_;
  step.lane_tables = group_tables_.data();
  step.working_pages = working_pages_.data();
  step.sure_ends = sure_ends_.data();
  step.token_types = token_types_.data();
  step.skipped_keys = &skipped_keys_;
  step.coordinates = coordinates_.data();
  step.segments = segments_.data();
  step.given_rows = given_rows_.data();
  step.adapters = has_adapters_ ? adapters_.data() : nullptr;
  step.parents = parents_.data();
  return step;
}

}  // namespace tandem
