#pragma once

#include <functional>
#include <vector>

#include "train/matrix.h"
#include "train/ranks.h"

namespace tandem::train {

// Matrices whose rows are divided among the ranks. A matrix that add() did not make counts as
// whole, so callers treat both kinds alike.
//
// Ranks need not ask for the same things: one may have no batch, and only the leader saves. So
// every exchange starts by finding out what each rank wants, and a rank that wants nothing more
// helps the others in serve().
class ShardGroup {
 public:
  // Without ranks, nothing is divided.
  explicit ShardGroup(const Ranks* ranks = nullptr)
      : ranks_(ranks != nullptr && ranks->size() > 1 ? ranks : nullptr) {}

  // Returns this rank's rows of a new matrix of zeros. Every rank adds the same ones, in order.
  Matrix add(int64_t rows, int64_t width);

  [[nodiscard]] bool is_shard(const Matrix& matrix) const { return find(matrix) != nullptr; }
  [[nodiscard]] int64_t first_row(const Matrix& shard) const;
  [[nodiscard]] int64_t whole_rows(const Matrix& shard) const;

  [[nodiscard]] Matrix gather(const Matrix& shard) const;
  // `add_term` adds to a whole matrix, and each rank's shard gets its rows of that.
  void accumulate(const Matrix& shard, const std::function<void(const Matrix&)>& add_term) const;
  // Takes part in the other ranks' exchanges, until all of them have come here.
  void serve() const;
  // Every rank must call this.
  [[nodiscard]] double sum(double own) const;

  // These two move a whole matrix from and to a file.
  void read_into(const Tensor& whole, const Matrix& shard) const;
  [[nodiscard]] TensorWriter::RowSource rows_of(const Matrix& shard) const;

 private:
  struct Member {
    Matrix shard;
    int64_t rows;
  };
  enum class Exchange : uint8_t { gather, reduce };

  [[nodiscard]] const Member* find(const Matrix& shard) const;
  [[nodiscard]] int64_t start_of(const Member& member, int rank) const;
  // Returns false if no rank wanted anything.
  bool exchange(const Member* wanted, Exchange kind, const Matrix& whole) const;
  void run(const Member& member, Exchange kind, const Matrix& whole) const;

  const Ranks* ranks_;
  std::vector<Member> members_;
};

}  // namespace tandem::train
