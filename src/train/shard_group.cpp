#include "train/shard_group.h"

#include <algorithm>
#include <set>

namespace tandem::train {

Matrix ShardGroup::add(int64_t rows, int64_t width) {
  if (ranks_ == nullptr || rows < ranks_->size()) return Matrix::zeros(rows, width);
  Member& added = members_.emplace_back(Member{{}, rows});
  const int rank = ranks_->rank();
  added.shard = Matrix::zeros(start_of(added, rank + 1) - start_of(added, rank), width);
  return added.shard;
}

const ShardGroup::Member* ShardGroup::find(const Matrix& shard) const {
  const auto found = std::ranges::find(members_, shard.view().data,
                                       [](const Member& one) { return one.shard.view().data; });
  return found == members_.end() ? nullptr : &*found;
}

int64_t ShardGroup::start_of(const Member& member, int rank) const {
  return member.rows * rank / ranks_->size();
}

int64_t ShardGroup::first_row(const Matrix& shard) const {
  const Member* member = find(shard);
  return member == nullptr ? 0 : start_of(*member, ranks_->rank());
}

int64_t ShardGroup::whole_rows(const Matrix& shard) const {
  const Member* member = find(shard);
  return member == nullptr ? shard.rows() : member->rows;
}

Matrix ShardGroup::gather(const Matrix& shard) const {
  const Member* member = find(shard);
  if (member == nullptr) return shard;
  Matrix whole(member->rows, shard.width());
  exchange(member, Exchange::gather, whole);
  return whole;
}

void ShardGroup::accumulate(const Matrix& shard,
                            const std::function<void(const Matrix&)>& add_term) const {
  const Member* member = find(shard);
  const Matrix whole = member == nullptr ? shard : Matrix::zeros(member->rows, shard.width());
  add_term(whole);
  if (member != nullptr) exchange(member, Exchange::reduce, whole);
}

void ShardGroup::serve() const {
  for (bool wanted = ranks_ != nullptr; wanted;) wanted = exchange(nullptr, Exchange::gather, {});
}

double ShardGroup::sum(double own) const {
  if (ranks_ != nullptr) ranks_->sum(std::span(&own, 1));
  return own;
}

bool ShardGroup::exchange(const Member* wanted, Exchange kind, const Matrix& whole) const {
  // A wish is 0 for nothing, and otherwise numbers both the member and the kind.
  const int64_t own =
      wanted == nullptr ? 0 : 2 * (wanted - members_.data() + 1) + static_cast<int>(kind);
  std::vector<double> wishes(ranks_->size());
  wishes[ranks_->rank()] = static_cast<double>(own);
  ranks_->sum(wishes);
  std::set<int64_t> distinct(wishes.begin(), wishes.end());
  distinct.erase(0);
  for (const int64_t wish : distinct) {
    const Member& member = members_[wish / 2 - 1];
    run(member, static_cast<Exchange>(wish % 2),
        wish == own ? whole : Matrix::zeros(member.rows, member.shard.width()));
  }
  return !distinct.empty();
}

void ShardGroup::run(const Member& member, Exchange kind, const Matrix& whole) const {
  const int64_t stride = padded_width(whole.width());
  for (int rank = 0; rank < ranks_->size(); ++rank) {
    const int64_t first = start_of(member, rank);
    const std::span<float> part =
        whole.with_padding().subspan(first * stride, (start_of(member, rank + 1) - first) * stride);
    const bool is_own = rank == ranks_->rank();
    if (kind == Exchange::gather) {
      if (is_own) std::ranges::copy(member.shard.with_padding(), part.begin());
      ranks_->broadcast(part, rank);
    } else {
      ranks_->sum_at(part, rank);
      if (is_own) add_scaled(member.shard.with_padding(), part);
    }
  }
}

void ShardGroup::read_into(const Tensor& whole, const Matrix& shard) const {
  const int64_t first = first_row(shard);
  for (int64_t row = 0; row < shard.rows(); ++row)
    decode_row(whole.type, whole.row(first + row), shard[row]);
}

TensorWriter::RowSource ShardGroup::rows_of(const Matrix& shard) const {
  return [this, shard, whole = Matrix()](int64_t row, std::span<float> out) mutable {
    if (row == 0) whole = gather(shard);
    std::ranges::copy(whole[row], out.begin());
    if (row + 1 == whole.rows()) whole = {};
  };
}

}  // namespace tandem::train
