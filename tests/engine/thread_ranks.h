#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "runtime/split/ranks.h"

namespace tandem::testing {

// Carries the transfers of ranks that are threads of one process.
struct Mailbox {
  using Route = std::tuple<int, int, Ranks::Channel>;  // From, to, and by which channel.

  std::mutex mutex;
  std::condition_variable posted;
  std::map<Route, std::deque<std::vector<std::byte>>> queues;
  uint64_t bytes_to_first = 0;
};

class ThreadRanks final : public Ranks {
 public:
  ThreadRanks(Mailbox& mailbox, int rank, int size) : mailbox_(mailbox), rank_(rank), size_(size) {}

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void transfer(Channel channel, std::span<const Transfer> transfers, Wait /*wait*/) override {
    std::unique_lock lock(mailbox_.mutex);
    for (const auto& [other, sends, bytes] : transfers) {
      if (!sends || bytes.empty()) continue;
      mailbox_.queues[{rank_, other, channel}].emplace_back(bytes.begin(), bytes.end());
      if (other == 0) mailbox_.bytes_to_first += bytes.size();
    }
    mailbox_.posted.notify_all();
    for (const auto& [other, sends, bytes] : transfers) {
      if (sends || bytes.empty()) continue;
      auto& queue = mailbox_.queues[{other, rank_, channel}];
      mailbox_.posted.wait(lock, [&] { return !queue.empty(); });
      if (queue.front().size() != bytes.size()) abort("the two ends of a transfer differ in size");
      std::ranges::copy(queue.front(), bytes.begin());
      queue.pop_front();
    }
  }

  void finish() override {}

  [[noreturn]] void abort(std::string_view reason) override {
    std::fprintf(stderr, "rank %d: %s\n", rank_, std::string(reason).c_str());
    std::abort();
  }

 private:
  Mailbox& mailbox_;
  int rank_;
  int size_;
};

}  // namespace tandem::testing
