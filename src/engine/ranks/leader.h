#pragma once

#include <mutex>

#include "engine/ranks/messages.h"
#include "runtime/exec/device_bytes.h"

namespace tandem::ranks {

// Rank 0's side of a model that several ranks hold. It alone schedules, drafts and samples. The
// others run each step with it, and do to their shares of the pages whatever it does to its own.
class Leader final : public OtherShares {
 public:
  // Tells the others to load the model.
  Leader(Ranks& ranks, const Setup& setup);
  ~Leader() override;  // Tells them to stop.
  Leader(const Leader&) = delete;
  Leader& operator=(const Leader&) = delete;

  // Throws unless every rank has the same model. Returns the smallest of their budgets.
  uint64_t agree(const Report& own, const std::string& name);
  // Waits until they have loaded it, and have room for these pages.
  void start(const PoolSize& pool);

  Rows forward(Model& model, const Batch& batch, Capability output);

  [[nodiscard]] int count() const override { return ranks_.size() - 1; }
  void read(int64_t offset, std::span<std::byte> all) override;
  void write(int64_t offset, std::span<const std::byte> all) override;
  void copy(int64_t to, int64_t from, int64_t bytes) override;
  void fill(int64_t offset, int64_t bytes, std::byte value) override;

 private:
  void command(const PageCommand& command, std::span<const std::byte> sent = {},
               std::span<std::byte> received = {});

  Ranks& ranks_;
  std::mutex pages_mutex_;
  bool started_ = false;
};

}  // namespace tandem::ranks
