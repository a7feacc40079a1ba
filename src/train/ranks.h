#pragma once

#include <memory>
#include <span>

struct TandemRanks;

namespace tandem::train {

// The processes of one run: this one alone, or those that mpirun started.
class Ranks {
 public:
  Ranks();
  // Joins the other ranks, if the environment says that there are any. Call it once per process.
  static Ranks of_launcher();
  // A rank that fails does not wait for the others, so that mpirun ends them.
  ~Ranks();
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  [[nodiscard]] bool leads() const { return rank() == 0; }

  // Every rank must call these, in the same order. Each gets the sums over all ranks.
  void sum(std::span<float> values) const;
  void sum(std::span<double> values) const;
  // Here only `root` gets the sums.
  void sum_at(std::span<float> values, int root) const;
  void broadcast(std::span<float> values, int root) const;

 private:
  explicit Ranks(const TandemRanks& module);

  std::unique_ptr<const TandemRanks> module_;
};

}  // namespace tandem::train
